/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * delay-line ROUND_TRIP_MS
 *
 * Joins the hosts of two-hosts by a pair of tun devices, link0, with a fixed delay. Unlike netem,
 * it needs no kernel module. It returns once the devices exist, and goes on in the background.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000
#define PACKET_MAX (1 << 17)

struct packet {
	struct packet *next;
	int64_t due;
	int to;
	size_t len;
	char bytes[];
};

/* Every packet has the same delay, so one queue in order of arrival serves both directions. */
static struct packet *head, **tail = &head;

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* The offloads let a whole TCP burst cross in one read and one write. */
static int open_link(const char *host)
{
	struct ifreq request = { .ifr_name = "link0",
				 .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };
	int fd = open(host, O_RDONLY);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		err(1, "%s", host);
	close(fd);
	fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) ||
	    ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4))
		err(1, "/dev/net/tun");
	return fd;
}

static void enqueue_arrivals(int from, int to, int64_t delay)
{
	static char bytes[PACKET_MAX];
	ssize_t len;

	while ((len = read(from, bytes, sizeof(bytes))) > 0) {
		struct packet *packet = malloc(sizeof(*packet) + len);

		if (!packet)
			err(1, "malloc");
		*packet = (struct packet){ .due = now() + delay, .to = to, .len = len };
		memcpy(packet->bytes, bytes, len);
		*tail = packet;
		tail = &packet->next;
	}
}

/* A packet that the far device refuses is lost, as on a wire. */
static void deliver_due(void)
{
	while (head && head->due <= now()) {
		struct packet *packet = head;

		(void)!write(packet->to, packet->bytes, packet->len);
		head = packet->next;
		free(packet);
	}
	if (!head)
		tail = &head;
}

static void await_work(struct pollfd *links)
{
	int64_t wait = head ? head->due - now() : NS_PER_SECOND;

	if (wait > 0)
		ppoll(links, 2, &(struct timespec){ wait / NS_PER_SECOND, wait % NS_PER_SECOND },
		      NULL);
}

int main(int argc, char **argv)
{
	struct pollfd links[2] = { { .events = POLLIN }, { .events = POLLIN } };
	int64_t delay;

	if (argc != 2)
		errx(2, "usage: delay-line ROUND_TRIP_MS");
	delay = (int64_t)(strtod(argv[1], NULL) * 1e6 / 2);
	links[0].fd = open_link("/run/netns/host1");
	links[1].fd = open_link("/run/netns/host2");
	/* The ranks poll on every core, and must not hold the link up. */
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }))
		warn("busy cores will lengthen the delay: SCHED_FIFO");
	if (daemon(1, 0))
		err(1, "daemon");
	for (;;) {
		await_work(links);
		enqueue_arrivals(links[0].fd, links[1].fd, delay);
		enqueue_arrivals(links[1].fd, links[0].fd, delay);
		deliver_due();
	}
}
