/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of frames share. */
#ifndef EXTENSIONS_FRAME_STEPS_H
#define EXTENSIONS_FRAME_STEPS_H

#include "support.h"

/* In a buffer of the harness's. */
struct iovec frame_new(struct node *node, const void *data, size_t len, const char *codec);

/* One attempt at fi_tsendmsg() with FI_COMP_FRAME and these flags. The context is the frame. */
ssize_t frame_send(struct node *node, struct iovec frame, uint64_t flags);

/* As move(), by a send or a write. len is the frame's plain length. */
void frame_move(struct node *node, enum route route, struct iovec frame, void *target, size_t len);

#endif /* EXTENSIONS_FRAME_STEPS_H */
