/* SPDX-License-Identifier: BSD-2-Clause */
/* Locking a domain, driving it, and sleeping on it. */
#include "fid/progress.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hot.h"
#include "base/thread.h"
#include "fid/ep.h"

/*
 * The thread stands by while the application polls this often in each such period. One poll may
 * move a megabyte, so even a busy application makes few.
 */
#define STANDBY_POLLS 8
#define STANDBY_NS (5 * COMP_MS)

void comp_progress(struct comp_domain *domain)
{
	struct comp_ep *ep;

	domain->driver.polls++;
	if (domain->core.timing.posted)
		comp_timing_return(&domain->core.timing);
	comp_core_progress(&domain->core);
	LIST_FOREACH(ep, &domain->gpu_endpoints, gpu_entry)
		comp_gpu_queue_serve(ep->gpu_queue);
}

COMP_APART void comp_progress_wake(struct comp_domain *domain)
{
	if (!domain->driver.woken)
		eventfd_write(domain->driver.wake_fd, 1);
	domain->driver.woken = true;
}

static int64_t time_to_sleep(const struct comp_domain *domain, int64_t deadline)
{
	int64_t left = deadline == COMP_NEVER ? COMP_NEVER : MAX(deadline - comp_now(), 0);
	const struct comp_ep *ep;

	LIST_FOREACH(ep, &domain->gpu_endpoints, gpu_entry)
		left = MIN(left, comp_gpu_queue_timeout(ep->gpu_queue));
	return left;
}

bool comp_progress_sleep(struct comp_domain *domain, int bell_fd, int64_t deadline)
{
	struct comp_driver *driver = &domain->driver;
	struct pollfd fds[2 + COMP_CORE_FDS] = { { .fd = bell_fd, .events = POLLIN },
						 { .fd = driver->wake_fd, .events = POLLIN } };
	int64_t left = time_to_sleep(domain, deadline);
	struct timespec timeout = { left / COMP_SECOND, left % COMP_SECOND };
	eventfd_t rings;
	int ret;

	if (!left || !comp_core_may_sleep(&domain->core, fds + 2)) {
		comp_unlock(domain);
		sched_yield();
		comp_lock(domain);
		return true;
	}
	driver->sleepers++;
	comp_mutex_unlock(&domain->lock);
	ret = ppoll(fds, 2 + COMP_CORE_FDS, left == COMP_NEVER ? NULL : &timeout, NULL);
	comp_lock(domain);
	if (!--driver->sleepers && driver->woken) {
		eventfd_read(driver->wake_fd, &rings);
		driver->woken = false;
	}
	comp_core_wake(&domain->core, fds + 2);
	return ret >= 0;
}

/* The glibc of RHEL 8 can wait only by the wall clock. */
static void wait_until(sem_t *semaphore, int64_t until)
{
#if __GLIBC_PREREQ(2, 30)
	sem_clockwait(semaphore, CLOCK_MONOTONIC,
		      &(struct timespec){ until / COMP_SECOND, until % COMP_SECOND });
#else
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	if (until != COMP_NEVER)
		until += wall.tv_sec * COMP_SECOND + wall.tv_nsec - comp_now();
	sem_timedwait(semaphore, &(struct timespec){ until / COMP_SECOND, until % COMP_SECOND });
#endif
}

/* Until the thread is needed, or the deadline comes. */
static void park(struct comp_domain *domain, int64_t until)
{
	domain->driver.parked = true;
	comp_mutex_unlock(&domain->lock);
	wait_until(&domain->driver.needed, until);
	comp_lock(domain);
	domain->driver.parked = false;
}

static void *drive(void *arg)
{
	struct comp_domain *domain = arg;
	struct comp_driver *driver = &domain->driver;
	int64_t counted_from = 0;

	comp_lock(domain);
	while (!driver->stopping) {
		if (!driver->watchers) {
			park(domain, COMP_NEVER);
		} else if (driver->polls >= STANDBY_POLLS) {
			/* Waking for each packet would take the core from the polling thread. */
			driver->polls = 0;
			park(domain, comp_now() + STANDBY_NS);
		} else {
			uint64_t polls = driver->polls;

			comp_progress(domain);
			driver->polls = polls;
			if (comp_now() - counted_from > STANDBY_NS) {
				counted_from = comp_now();
				driver->polls = 0;
			}
			comp_progress_sleep(domain, -1, COMP_NEVER);
		}
	}
	comp_unlock(domain);
	return NULL;
}

void comp_progress_hand_over(struct comp_domain *domain)
{
	domain->driver.polls = 0;
	if (domain->driver.parked)
		sem_post(&domain->driver.needed);
	domain->driver.parked = false;
}

int comp_progress_watch(struct comp_domain *domain)
{
	struct comp_driver *driver = &domain->driver;
	int ret = driver->has_thread ? 0 : comp_thread_start(&driver->thread, drive, domain);

	if (ret)
		return ret;
	driver->has_thread = true;
	driver->watchers++;
	comp_progress_hand_over(domain);
	return 0;
}

void comp_progress_unwatch(struct comp_domain *domain)
{
	domain->driver.watchers--;
}

/* With no thread to be had, the peer waits for the application's next call. */
void comp_progress_attend(struct comp_domain *domain, bool on)
{
	struct comp_driver *driver = &domain->driver;
	bool unwatched = !driver->watchers;

	driver->attended += on ? 1 : -1;
	if (driver->attended && !driver->attending) {
		driver->attending = !comp_progress_watch(domain);
		if (unwatched)
			driver->polls = STANDBY_POLLS;
	} else if (!driver->attended && driver->attending) {
		driver->attending = false;
		comp_progress_unwatch(domain);
	}
}

int comp_progress_start(struct comp_domain *domain)
{
	domain->driver.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (domain->driver.wake_fd < 0)
		return -errno;
	sem_init(&domain->driver.needed, 0, 0);
	return 0;
}

void comp_progress_stop(struct comp_domain *domain)
{
	struct comp_driver *driver = &domain->driver;

	if (driver->has_thread) {
		comp_lock(domain);
		driver->stopping = true;
		comp_progress_hand_over(domain);
		comp_unlock(domain);
		pthread_join(driver->thread, NULL);
	}
	close(driver->wake_fd);
	sem_destroy(&driver->needed);
}
