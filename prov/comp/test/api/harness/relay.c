/* SPDX-License-Identifier: BSD-2-Clause */
/* A port forward that can damage, drop and cut what it carries. Its threads end with the rank. */
#include "internal.h"

#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#define MAX_CONNECTIONS 8

struct direction {
	int from, to;
	bool to_target;
};

static struct {
	int listener;
	struct sockaddr_in target;
	struct direction directions[MAX_CONNECTIONS][2];
	atomic_size_t connections, passed, damage_at, swallowed;
	atomic_bool swallowing;
} relay = { .damage_at = SIZE_MAX };

static void spawn(void *(*function)(void *), void *arg)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, function, arg));
	OK(pthread_detach(thread));
}

static void *carry(void *arg)
{
	const struct direction *direction = arg;
	uint8_t bytes[64 * KIB];
	ssize_t len;

	OK(setsockopt(direction->to, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	while ((len = recv(direction->from, bytes, sizeof(bytes), 0)) > 0) {
		if (direction->to_target) {
			size_t at = relay.damage_at - atomic_fetch_add(&relay.passed, len);

			if (at < (size_t)len)
				bytes[at] ^= 1;
		}
		if (direction->to_target && relay.swallowing)
			relay.swallowed += len;
		else if (send(direction->to, bytes, len, MSG_NOSIGNAL) != len)
			break;
	}
	shutdown(direction->to, SHUT_WR);
	return NULL;
}

static void *serve(void *arg)
{
	for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
		int client = accept(relay.listener, NULL, NULL);
		int server = socket(AF_INET, SOCK_STREAM, 0);

		CHECK(client >= 0 && server >= 0);
		OK(connect(server, (struct sockaddr *)&relay.target, sizeof(relay.target)));
		relay.directions[i][0] = (struct direction){ client, server, true };
		relay.directions[i][1] = (struct direction){ server, client, false };
		relay.connections++;
		spawn(carry, &relay.directions[i][0]);
		spawn(carry, &relay.directions[i][1]);
	}
	die("the relay has had too many connections");
}

int loopback_socket(struct sockaddr_in *address)
{
	int sock = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(*address);

	if (!strstr(job.provider, "tcp") || strcmp(job.addr, "127.0.0.1") != 0)
		skip_case("it needs tcp on loopback");
	CHECK(sock >= 0);
	*address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	OK(bind(sock, (struct sockaddr *)address, len));
	OK(getsockname(sock, (struct sockaddr *)address, &len));
	return sock;
}

struct sockaddr_in relay_start(const struct sockaddr_in *target)
{
	struct sockaddr_in address;

	relay.target = *target;
	relay.listener = loopback_socket(&address);
	OK(listen(relay.listener, MAX_CONNECTIONS));
	spawn(serve, NULL);
	return address;
}

void relay_damage(size_t distance)
{
	relay.damage_at = relay.passed + distance;
}

void relay_swallow(void)
{
	relay.swallowing = true;
}

size_t relay_swallowed(void)
{
	return relay.swallowed;
}

void relay_cut(void)
{
	const struct direction *latest = relay.directions[relay.connections - 1];

	shutdown(latest->to, SHUT_RDWR);
	shutdown(latest->from, SHUT_RDWR);
	relay.swallowing = false;
}
