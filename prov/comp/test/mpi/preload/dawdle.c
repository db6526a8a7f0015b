/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded: a rest after each short write to a socket lets the next poll find the answer. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORT 256

static ssize_t rest_after(ssize_t sent)
{
	if (sent > 0 && sent < SHORT)
		usleep(1000);
	return sent;
}

ssize_t send(int fd, const void *bytes, size_t len, int flags)
{
	return rest_after(sendto(fd, bytes, len, flags, NULL, 0));
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	return rest_after(syscall(SYS_sendmsg, fd, message, flags));
}
