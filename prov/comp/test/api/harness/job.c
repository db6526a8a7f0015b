/* SPDX-License-Identifier: BSD-2-Clause */
/* Forks the ranks of a case, lets them signal each other, and turns their fates into a result. */
#include "internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#define EXIT_SKIP 77
#define DEFAULT_RANKS 2
#define DEFAULT_SECONDS 20

struct job job;

/* sockets[a][b] is rank a's end of its connection to rank b. */
static int sockets[MAX_RANKS][MAX_RANKS];

static _Thread_local const char *last_file = "the start";
static _Thread_local int last_line;

/* cmocka catches these with a longjmp, which in a rank would go on to run the next case. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS };
static struct sigaction crash_actions[ARRAY_SIZE(crash_signals)];

void mark(const char *file, int line)
{
	last_file = file;
	last_line = line;
}

void die(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): misfires when given several files */
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "rank %d, at or after %s:%d: %s\n", job.rank, last_file, last_line,
		text);
	_exit(EXIT_FAILURE);
}

void skip_case(const char *reason)
{
	dprintf(STDERR_FILENO, "rank %d skips: %s\n", job.rank, reason);
	_exit(EXIT_SKIP);
}

void check_equal(int64_t got, int64_t want, const char *what)
{
	if (got == want)
		return;
	if (got < 0 && got > -FI_ERRNO_MAX)
		die("%s is %" PRId64 " (%s), not %" PRId64, what, got, fi_strerror(-got), want);
	die("%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64, what, got, got, want);
}

void check_less(double small, double large, const char *what)
{
	if (!(small < large))
		die("%s is false: %g against %g", what, small, large);
}

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

double cpu_seconds(void)
{
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

void setting(const char *name, const char *value)
{
	char variable[64];

	snprintf(variable, sizeof(variable), "FI_OFI_COMP_%s", name);
	OK(setenv(variable, value, 1));
}

static bool readable(int rank, int timeout)
{
	struct pollfd fd = { .fd = sockets[job.rank][rank], .events = POLLIN };

	return poll(&fd, 1, timeout) > 0;
}

/* Returns false if the rank has exited. Whether that is a failure is for the parent to say. */
static bool try_recv(int rank, void *buf, size_t len)
{
	ssize_t got;

	PROGRESS_UNTIL(readable(rank, 0));
	got = recv(sockets[job.rank][rank], buf, len, MSG_TRUNC);
	if (got <= 0)
		return false;
	if ((size_t)got != len)
		die("out of step with rank %d", rank);
	return true;
}

void oob_send(int rank, const void *buf, size_t len)
{
	if (send(sockets[job.rank][rank], buf, len, MSG_NOSIGNAL) < 0)
		CHECK(errno == EPIPE || errno == ECONNRESET);
}

void oob_recv(int rank, void *buf, size_t len)
{
	if (!try_recv(rank, buf, len))
		die("rank %d has gone", rank);
}

void notify(int rank)
{
	oob_send(rank, "n", 1);
}

void await_notice(int rank)
{
	char notice;

	oob_recv(rank, &notice, 1);
}

bool notice_pending(int rank)
{
	return readable(rank, 0);
}

void await_notice_stalled(int rank)
{
	while (!readable(rank, -1))
		;
	await_notice(rank);
}

void barrier(void)
{
	/* Longer than a notice, so that mixing the two up is caught. */
	uint16_t token = 0;

	for (int rank = 0; rank < job.size; rank++) {
		if (rank != job.rank)
			oob_send(rank, &token, sizeof(token));
	}
	for (int rank = 0; rank < job.size; rank++) {
		if (rank != job.rank)
			try_recv(rank, &token, sizeof(token));
	}
}

static void open_sockets(void)
{
	int pair[2];

	for (int a = 0; a < job.size; a++) {
		for (int b = 0; b < a; b++) {
			OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
			sockets[a][b] = pair[0];
			sockets[b][a] = pair[1];
		}
	}
}

static void close_sockets_but(int rank)
{
	for (int a = 0; a < job.size; a++) {
		for (int b = 0; b < job.size; b++) {
			if (a != b && a != rank)
				close(sockets[a][b]);
		}
	}
}

static void on_alarm(int signal)
{
	die("timed out");
}

/*
 * In each rank, libfabric 1.17 reads the kernel's symbols twice to learn whether verbs can reach
 * GPU memory. That takes longer than most cases do, so other jobs show it none.
 */
__attribute__((visibility("default"))) FILE *fopen(const char *path, const char *mode)
{
	FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");

	if (job.provider && !strstr(job.provider, "verbs") && !strcmp(path, "/proc/kallsyms"))
		path = "/dev/null";
	return next(path, mode);
}

static _Noreturn void run_rank(int rank)
{
	struct sigaction alarm_action = { .sa_handler = on_alarm, .sa_flags = SA_RESETHAND };
	const struct test_case *test = job.test;

	job.rank = rank;
	job.other = (rank + 1) % job.size;
	close_sockets_but(rank);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], &crash_actions[i], NULL);
	sigaction(SIGALRM, &alarm_action, NULL);
	alarm((test->seconds ? test->seconds : DEFAULT_SECONDS) * job.slowdown);

	OK(setenv("FI_PROVIDER", job.provider, 1));
	setting("CODEC", test->codec ? test->codec : "pack");
	setting("SHM", job.shm || test->shm ? "1" : "0");
	test->run();

	mark("the end of the case", 0);
	barrier();
	completions_finish();
	barrier();
	nodes_close_all();
	buffers_finish();
	/* Not _exit(): the provider's cleanup and LeakSanitizer have yet to run. */
	exit(EXIT_SUCCESS);
}

static int verdict(int rank, int status)
{
	bool victim = job.test->killed & (1U << rank);

	if (WIFEXITED(status))
		return victim && !WEXITSTATUS(status) ? EXIT_FAILURE : WEXITSTATUS(status);
	if (victim && WTERMSIG(status) == SIGKILL)
		return EXIT_SUCCESS;
	fprintf(stderr, "rank %d: %s\n", rank, strsignal(WTERMSIG(status)));
	return EXIT_FAILURE;
}

/* The first rank to fail or skip decides the result. The others get a moment to say their part. */
static int reap(pid_t *pids)
{
	int result = EXIT_SUCCESS, left = job.size, status;
	double kill_at = 0;

	while (left) {
		pid_t pid = waitpid(-1, &status, result ? WNOHANG : 0);

		for (int rank = 0; rank < job.size; rank++) {
			if (!pids[rank])
				continue;
			if (pids[rank] == pid) {
				pids[rank] = 0;
				left--;
				if (!result) {
					result = verdict(rank, status);
					kill_at = now() + 0.2;
				}
			} else if (result && now() > kill_at) {
				kill(pids[rank], SIGKILL);
			}
		}
		if (!pid)
			usleep(1000);
	}
	return result;
}

static void run_case(void **state)
{
	pid_t pids[MAX_RANKS] = { 0 };
	int result;

	job.test = *state;
	job.arg = job.test->arg;
	job.size = job.test->ranks ? job.test->ranks : DEFAULT_RANKS;
	CHECK(job.size <= MAX_RANKS);
	job.shared =
		mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(job.shared != MAP_FAILED);
	open_sockets();
	fflush(NULL);
	for (int rank = 0; rank < job.size; rank++) {
		pids[rank] = fork();
		CHECK(pids[rank] >= 0);
		if (!pids[rank])
			run_rank(rank);
	}
	close_sockets_but(-1);
	munmap(job.shared, SHARED_SIZE);

	result = reap(pids);
	if (result == EXIT_SKIP)
		skip();
	assert_int_equal(result, EXIT_SUCCESS);
}

static const char *getenv_or(const char *name, const char *fallback)
{
	const char *value = getenv(name);

	return value && *value ? value : fallback;
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
	struct CMUnitTest tests[count];
	char names[count][128];

	job.provider = getenv_or("COMP_TEST_PROVIDER", "comp;tcp");
	job.addr = getenv_or("COMP_TEST_ADDR", "127.0.0.1");
	job.shm = !strcmp(getenv_or("COMP_TEST_SHM", "0"), "1");
	job.slowdown = (int)strtol(getenv_or("COMP_TEST_SLOWDOWN", "1"), NULL, 10);
	if (job.slowdown < 1 || argc > 2) {
		fprintf(stderr, "usage: [COMP_TEST_SLOWDOWN=1 or more] %s [PATTERN]\n", argv[0]);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &crash_actions[i]);

	for (size_t i = 0; i < count; i++) {
		const struct test_case *test = &cases[i];

		snprintf(names[i], sizeof(names[i]), "%s%s%s%s%s", test->name,
			 test->codec ? "/" : "", test->codec ? test->codec : "",
			 test->connected ? "/connected" : "", test->shm ? "/shm" : "");
		tests[i] = (struct CMUnitTest){ .name = names[i],
						.test_func = run_case,
						.initial_state = (void *)test };
	}
	if (argc == 2)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests(program_invocation_short_name, tests, count, NULL, NULL)
		       ? EXIT_FAILURE
		       : EXIT_SUCCESS;
}
