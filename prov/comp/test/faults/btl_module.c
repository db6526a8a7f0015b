/* SPDX-License-Identifier: BSD-2-Clause */
/* comp knows btl ofi by the name of the module that calls fi_endpoint. This is built under it. */
#include "world.h"

/* Negating the result prevents a tail call, after which the caller would be another module. */
__attribute__((visibility("default"))) bool btl_open_endpoint(struct node *node,
							      struct fi_info *info)
{
	return !fi_endpoint(node->domain, info, &node->ep, NULL);
}
