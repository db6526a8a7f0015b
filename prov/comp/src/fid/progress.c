/* SPDX-License-Identifier: BSD-2-Clause */
/* Locking and driving a domain, and telling when it is safe to sleep on it. */
#include "fid/progress.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "engine/gpu_queue.h"
#include "engine/local.h"
#include "fid/ep.h"
#include "fid/wait.h"

/* The thread stands by while the application polls this often in each such period. */
#define STANDBY_POLLS 64
#define STANDBY_MS 5

void comp_progress(struct comp_domain *domain)
{
	struct comp_ep *ep;

	/* Writers hold the lock, so this need not pay for an atomic addition. */
	atomic_store_explicit(&domain->polls,
			      atomic_load_explicit(&domain->polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	/* A wait takes the lock back without comp_lock(). */
	atomic_store_explicit(&domain->idle_cq, NULL, memory_order_relaxed);
	TAILQ_FOREACH(ep, &domain->endpoints, entry) {
		comp_engine_progress(&ep->engine);
		if (ep->engine.gpu_queue)
			comp_gpu_queue_serve(ep->engine.gpu_queue);
	}
}

bool comp_progress_is_lonely(const struct comp_domain *domain)
{
	const struct comp_ep *ep;

	if (!domain->has_thread)
		return false;
	TAILQ_FOREACH(ep, &domain->endpoints, entry) {
		const struct comp_engine *engine = &ep->engine;

		if (!TAILQ_EMPTY(&engine->peers) || engine->runnable || engine->gpu_queue)
			return false;
	}
	return true;
}

static bool is_sooner(int ms, int other_ms)
{
	return ms >= 0 && (other_ms < 0 || ms < other_ms);
}

static int patience(const struct comp_domain *domain)
{
	const struct comp_ep *ep;
	int least = -1;

	TAILQ_FOREACH(ep, &domain->endpoints, entry) {
		int ms = comp_engine_patience(&ep->engine);

		if (ep->engine.gpu_queue)
			ms = comp_gpu_queue_patience(ep->engine.gpu_queue, ms);
		if (is_sooner(ms, least))
			least = ms;
	}
	return least;
}

/* Setting the timer also clears an expiry that nobody has read. */
static void set_timer(struct comp_domain *domain, int ms)
{
	struct itimerspec when = { 0 };

	if (ms >= 0)
		when.it_value = (struct timespec){ ms / 1000, ms % 1000 * 1000000L + 1 };
	if (ms >= 0 || domain->timer_ms >= 0)
		timerfd_settime(domain->timer_fd, 0, &when, NULL);
	domain->timer_ms = ms;
}

bool comp_progress_may_sleep(struct comp_domain *domain)
{
	struct comp_ep *ep;
	int ms;

	TAILQ_FOREACH(ep, &domain->endpoints, entry)
		comp_local_arm(&ep->engine);
	ms = patience(domain);
	if (!ms)
		return false;
	TAILQ_FOREACH(ep, &domain->endpoints, entry) {
		if (!comp_link_may_sleep(&ep->engine.link))
			return false;
	}
	set_timer(domain, ms);
	domain->slept = true;
	return true;
}

/* A call may leave work behind that the thread asleep on the domain did not plan for. */
void comp_progress_hurry_sleepers(struct comp_domain *domain)
{
	int ms = patience(domain);

	if (is_sooner(ms, domain->timer_ms))
		set_timer(domain, ms);
}

int comp_progress_add(struct comp_ep *ep)
{
	int fd = ep->engine.link.wait_fd;
	int ret = fd < 0 ? 0 : comp_epoll_add(ep->domain->epoll_fd, fd);

	if (!ret)
		TAILQ_INSERT_TAIL(&ep->domain->endpoints, ep, entry);
	return ret;
}

void comp_progress_remove(struct comp_ep *ep)
{
	if (ep->engine.link.wait_fd >= 0)
		epoll_ctl(ep->domain->epoll_fd, EPOLL_CTL_DEL, ep->engine.link.wait_fd, NULL);
	TAILQ_REMOVE(&ep->domain->endpoints, ep, entry);
}

/* Waking for each packet would take the core and the lock from a thread that is polling for it. */
static void stand_by(struct comp_domain *domain)
{
	unsigned int seen;

	if (domain->sleepers == 1)
		domain->slept = false;
	comp_unlock(domain);
	do {
		seen = domain->polls;
		poll(NULL, 0, STANDBY_MS);
	} while (domain->polls - seen >= STANDBY_POLLS);
	comp_lock(domain);
}

static void *progress_thread(void *arg)
{
	struct comp_domain *domain = arg;
	struct pollfd due = { .fd = domain->epoll_fd, .events = POLLIN };
	unsigned int seen = 0;

	comp_lock(domain);
	while (!domain->stopping) {
		bool idle;

		if (domain->polls - seen >= STANDBY_POLLS) {
			stand_by(domain);
			seen = domain->polls;
			continue;
		}
		comp_progress(domain);
		seen = domain->polls;
		idle = comp_progress_may_sleep(domain);
		comp_unlock(domain);
		if (idle)
			poll(&due, 1, -1);
		else
			sched_yield();
		comp_lock(domain);
	}
	comp_unlock(domain);
	return NULL;
}

/* The thread starts with every signal blocked, so the application's handlers never run on it. */
static int start_thread(struct comp_domain *domain)
{
	sigset_t all, old;
	int ret;

	domain->sleepers++;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	ret = pthread_create(&domain->thread, NULL, progress_thread, domain);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	domain->has_thread = !ret;
	return -ret;
}

int comp_progress_start(struct comp_domain *domain, bool automatic)
{
	int ret;

	pthread_mutex_init(&domain->lock, NULL);
	domain->timer_ms = -1;
	domain->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	domain->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (domain->epoll_fd < 0 || domain->timer_fd < 0)
		ret = -errno;
	else
		ret = comp_epoll_add(domain->epoll_fd, domain->timer_fd);
	if (!ret && automatic)
		ret = start_thread(domain);
	if (ret)
		comp_progress_stop(domain);
	return ret;
}

void comp_progress_stop(struct comp_domain *domain)
{
	if (domain->has_thread) {
		comp_lock(domain);
		domain->stopping = true;
		set_timer(domain, 0);
		comp_unlock(domain);
		pthread_join(domain->thread, NULL);
	}
	if (domain->timer_fd >= 0)
		close(domain->timer_fd);
	if (domain->epoll_fd >= 0)
		close(domain->epoll_fd);
	pthread_mutex_destroy(&domain->lock);
}
