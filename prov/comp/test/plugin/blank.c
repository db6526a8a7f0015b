/* SPDX-License-Identifier: BSD-2-Clause */
/* A plug-in that is whatever the test that loads it says. */
#include <rdma/fi_comp.h>

__attribute__((visibility("default"))) const struct fi_comp_plugin *blank_calls;

const struct fi_comp_plugin *fi_comp_plugin_v1(void)
{
	return blank_calls;
}
