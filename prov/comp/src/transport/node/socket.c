/* SPDX-License-Identifier: BSD-2-Clause */
/* The Unix sockets by which endpoints on one node find, wake and outlive each other. */
#include "transport/node/socket.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* The digit stands for all that two ends must agree on in this folder. */
#define PREFIX "ofi_comp2 at"

/* A Unix socket address. The kernel keeps abstract ones apart by network namespace. */
struct __attribute__((packed)) address {
	sa_family_t family;
	char abstract; /* 0 */
	char prefix[16];
	uint64_t node;
	uint8_t name[COMP_NAME_MAX];
};

union descriptor_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

static struct address make_address(uint64_t node, const struct comp_name *name)
{
	struct address address = { .family = AF_UNIX, .prefix = PREFIX, .node = node };

	memcpy(address.name, name->bytes, sizeof(address.name));
	return address;
}

/*
 * Containers differ in one of these even where they share the host's network. The mount namespace
 * would not do, since each "ip netns exec" makes a new one.
 */
uint64_t comp_node_identify(void)
{
	static const char *const paths[] = { "/", "/proc/self/ns/pid", "/proc/self/ns/ipc",
					     "/proc/self/ns/user" };
	uint64_t node = geteuid();

	for (size_t i = 0; i < sizeof(paths) / sizeof(paths[0]); i++) {
		struct stat file;

		if (!stat(paths[i], &file))
			node = XXH3_64bits_withSeed((uint64_t[]){ file.st_dev, file.st_ino },
						    2 * sizeof(uint64_t), node);
	}
	return node;
}

static int open_socket(void)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return sock < 0 ? -errno : sock;
}

static int give_up(int sock, int error)
{
	close(sock);
	return -error;
}

int comp_socket_listen(uint64_t node, const struct comp_name *name)
{
	struct address address = make_address(node, name);
	int sock = open_socket();

	if (sock >= 0 && (bind(sock, (void *)&address, sizeof(address)) || listen(sock, SOMAXCONN)))
		return give_up(sock, errno);
	return sock;
}

int comp_socket_connect(uint64_t node, const struct comp_name *name)
{
	struct address address = make_address(node, name);
	int sock = open_socket();

	if (sock < 0)
		return sock;
	if (connect(sock, (void *)&address, sizeof(address)))
		return give_up(sock, errno);
	return comp_socket_pid(sock) ? sock : give_up(sock, EACCES);
}

int comp_socket_accept(int listener)
{
	int sock = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (sock < 0)
		return -errno;
	return comp_socket_pid(sock) ? sock : give_up(sock, EACCES);
}

/* A forked child may hold the socket too, and would keep it open. */
void comp_socket_close(int sock)
{
	shutdown(sock, SHUT_RDWR);
	close(sock);
}

pid_t comp_socket_pid(int sock)
{
	struct ucred other;
	socklen_t len = sizeof(other);

	if (getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &other, &len) || other.uid != geteuid())
		return 0;
	return other.pid;
}

int comp_socket_send(int sock, const void *bytes, size_t len, int fd)
{
	union descriptor_message control = { .space = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)bytes, len },
				  .msg_iovlen = 1 };

	if (fd >= 0) {
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	}
	return sendmsg(sock, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t comp_socket_receive(int sock, void *bytes, size_t len, int *fd)
{
	union descriptor_message control = { .space = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, len },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(*fd)) };
	ssize_t ret = recvmsg(sock, &message, MSG_CMSG_CLOEXEC);

	*fd = -1;
	if (ret < 0)
		return -errno;
	if (control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(*fd)))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return ret;
}
