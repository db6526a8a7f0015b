/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps a bounded sample of what the process sends, in one file under FI_OFI_COMP_CAPTURE. */
#ifndef COMP_CAPTURE_H
#define COMP_CAPTURE_H

#include "mem/buffer.h"

/*
 * Returns whether messages are to be handed in. folder may be NULL. Trouble with the file never
 * fails a job.
 */
bool comp_capture_start(const char *folder);
void comp_capture_message(const struct comp_buffer *message) __attribute__((cold));

#endif /* COMP_CAPTURE_H */
