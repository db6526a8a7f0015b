/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending a small message in one packet. */
#ifndef COMP_EAGER_H
#define COMP_EAGER_H

#include "proto/op.h"

/* For a message that needs no ACK, and so no operation. */
int comp_eager_send(struct comp_flow *flow, const struct comp_request *request,
		    const struct comp_buffer *source);
int comp_eager_start(struct comp_op *op);

#endif /* COMP_EAGER_H */
