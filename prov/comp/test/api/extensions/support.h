/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of the extensions share. */
#ifndef EXTENSIONS_SUPPORT_H
#define EXTENSIONS_SUPPORT_H

#include "../harness/harness.h"

#define DATA_TAG 7
#define DATA_KEY 7

#define DESCRIPTION(...) \
	(&(struct fi_comp_description){ .size = sizeof(struct fi_comp_description), __VA_ARGS__ })

/* The plain bytes that this rank has sent and received under the codec. */
uint64_t bytes_by(struct node *node, const char *codec);

enum route {
	BY_SEND,
	BY_WRITE,
	BY_READ,
};

/* Both ranks call it. Rank 0's source ends up in rank 1's target. */
void move(struct node *node, enum route route, void *source, void *target, size_t len);
/* Sends the harness's data from rank 0, and checks it on rank 1. */
void move_data(struct node *node, size_t len, uint32_t seed);

/* A smooth grid whose rows have FIELD_NX values, with noise far below FIELD_BOUND. */
#define FIELD_NX 500
#define FIELD_BOUND 1e-3
void *field_new(enum fi_comp_type type, size_t len);
/* Strews NaNs with payloads, infinities, -0, subnormals and the largest values over it. */
void field_add_oddities(void *field, enum fi_comp_type type, size_t len);
/* Checks the bound and that what is not finite is exact. Returns how many values differ. */
size_t field_verify(const void *got, const void *want, enum fi_comp_type type, size_t len);

/* Collects standard error, until the next call returns it. */
void capture_stderr(void);
const char *captured_stderr(void);

#endif /* EXTENSIONS_SUPPORT_H */
