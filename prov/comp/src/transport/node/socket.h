/* SPDX-License-Identifier: BSD-2-Clause */
/* The Unix sockets by which endpoints on one node find, wake and outlive each other. */
#ifndef COMP_NODE_SOCKET_H
#define COMP_NODE_SOCKET_H

#include <sys/types.h>

#include "base/name.h"

/* Differs between processes that must not share memory, such as those of two containers. */
uint64_t comp_node_identify(void);

/* These return a socket that never blocks, or a negative errno. */
int comp_socket_listen(uint64_t node, const struct comp_name *name);
int comp_socket_connect(uint64_t node, const struct comp_name *name);
int comp_socket_accept(int listener);
void comp_socket_close(int sock);

/* The process at the other end, or 0 if it is another user's. */
pid_t comp_socket_pid(int sock);

/* One message, and a descriptor with it unless fd is -1. */
int comp_socket_send(int sock, const void *bytes, size_t len, int fd);
/* Returns the length, 0 at the end, or a negative errno. *fd is -1 if none came or fitted. */
ssize_t comp_socket_receive(int sock, void *bytes, size_t len, int *fd);

#endif /* COMP_NODE_SOCKET_H */
