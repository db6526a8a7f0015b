/* SPDX-License-Identifier: BSD-2-Clause */
/* Extensions of the comp provider. See fi_comp(7). */
#ifndef FI_EXT_COMP_H
#define FI_EXT_COMP_H

#include <rdma/fi_comp.h>
#include <rdma/fi_endpoint.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The ep_attr->protocol that asks for a codec, or for "auto". See fi_comp_codec(3). */
static inline uint32_t fi_comp_protocol(const char *codec)
{
	uint32_t hash = 2166136261U;

	for (; *codec; codec++)
		hash = (hash ^ (uint8_t)(*codec | 0x20)) * 16777619U;
	return hash | 0x80000001U;
}

/* What nic->prov_attr points to in comp's fi_info: how an endpoint opened from it will start. */
struct fi_comp_attr {
	size_t size;
	const char *codec;
	/* Those that can be asked for, with ", " between. */
	const char *codecs;
	size_t min_size;
	/* 0 for auto. */
	size_t chunk_size;
	size_t zstd_level;
};

#define FI_PROV_SPECIFIC_COMP (0xc09 << 16)

/* For fi_setopt() and fi_getopt() at FI_OPT_ENDPOINT. */
enum {
	FI_OPT_COMP_CODEC = -FI_PROV_SPECIFIC_COMP, /* a name, with its final zero */
	FI_OPT_COMP_MIN_SIZE,			    /* size_t */
	FI_OPT_COMP_CHUNK_SIZE,			    /* size_t */
	FI_OPT_COMP_ZSTD_LEVEL			    /* size_t */
};

/* For fi_sendmsg(), fi_tsendmsg() and fi_writemsg(). See fi_comp_frame(3). */
#define FI_COMP_FRAME (1ULL << 60)

/* The name that fi_open_ops() takes, on an endpoint, to return the calls of fi_comp_ops(3). */
#define FI_COMP_OPS "fi_comp_ops"

#define FI_COMP_MAX_CODECS 16

/* Totals since the endpoint was opened. Fields are only ever added at the end. */
struct fi_comp_stats {
	/* Set to sizeof(struct fi_comp_stats); returns as the number of bytes filled. */
	size_t size;
	/* The application's payload. */
	uint64_t tx_plain_bytes;
	uint64_t rx_plain_bytes;
	/* What passed through the provider below, comp's headers included. */
	uint64_t tx_wire_bytes;
	uint64_t rx_wire_bytes;
	/* Raw payload that the provider below moved between the application's own buffers. */
	uint64_t tx_direct_bytes;
	uint64_t rx_direct_bytes;
	/* Payload by the codec that carried it. Codec 0 is "none". */
	uint64_t tx_codec_bytes[FI_COMP_MAX_CODECS];
	uint64_t rx_codec_bytes[FI_COMP_MAX_CODECS];
	/* The part of the wire bytes that stayed on the node, in shared memory. */
	uint64_t tx_shm_bytes;
	uint64_t rx_shm_bytes;
};

struct fi_comp_ops {
	size_t size;
	int (*get_stats)(struct fid_ep *ep, struct fi_comp_stats *stats);
	/* NULL if no codec has this number. */
	const char *(*codec_name)(unsigned int codec);
	/* The provider that carries the endpoint's packets, such as "tcp" or "verbs". */
	const char *(*lower_name)(struct fid_ep *ep);
	/* *frame_len is the room at frame, and returns as the length used or else needed. */
	int (*frame_encode)(struct fid_ep *ep, const void *buf, size_t len, const char *codec,
			    void *frame, size_t *frame_len);
	int (*frame_check)(const void *frame, size_t frame_len, size_t *plain_len);
};

#ifdef __cplusplus
}
#endif

#endif /* FI_EXT_COMP_H */
