/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that coding needs. */
#include <stdlib.h>

#include "pipeline/job.h"

int comp_pipeline_init(struct comp_pipeline *pipeline, struct comp_transport *network,
		       size_t staging_limit)
{
	*pipeline = (struct comp_pipeline){ .state = comp_codec_state_new(1),
					    .scratch = malloc(COMP_CHUNK_MAX) };
	comp_staging_pool_init(&pipeline->staging, network, staging_limit);
	return pipeline->state && pipeline->scratch ? 0 : -FI_ENOMEM;
}

void comp_pipeline_destroy(struct comp_pipeline *pipeline)
{
	comp_staging_pool_destroy(&pipeline->staging);
	if (pipeline->state)
		comp_codec_state_free(pipeline->state);
	free(pipeline->scratch);
}
