/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts a job's command, and stands in for it: signals go to it, and its status comes back. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

/* As env and timeout have them. */
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127

static const int stops[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
static sigset_t held, unheld;
static int stop;

void hold_signals(void)
{
	static const int others[] = { SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGCHLD };

	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++)
		sigaddset(&held, stops[i]);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		sigaddset(&held, others[i]);
	sigprocmask(SIG_BLOCK, &held, &unheld);
}

/* Under nohup, a hang-up is no request to stop. */
static void note_signal(int signal)
{
	struct sigaction action;

	for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
		if (signal == stops[i] && !sigaction(signal, NULL, &action) &&
		    action.sa_handler != SIG_IGN)
			stop = signal;
	}
}

int stop_signal(void)
{
	for (int signal; (signal = sigtimedwait(&held, NULL, &(struct timespec){ 0 })) > 0;)
		note_signal(signal);
	return stop;
}

/* Returns 0 once the command runs, or else the errno of fork() or exec(). */
static int spawn(struct process *process)
{
	int report[2], error = 0;

	if (pipe2(report, O_CLOEXEC))
		return errno;
	process->pid = fork();
	if (!process->pid) {
		/* SIGKILL cannot be forwarded. */
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		sigprocmask(SIG_SETMASK, &unheld, NULL);
		for (int stream = 0; process->streams && stream <= STDERR_FILENO; stream++)
			dup2(process->streams[stream], stream);
		execvpe(process->command[0], process->command, process->environment);
		error = errno;
		_exit(write(report[1], &error, sizeof(error)) < 0);
	}
	if (process->pid < 0)
		error = errno;
	close(report[1]);
	if (process->pid > 0 && read(report[0], &error, sizeof(error)) > 0)
		waitpid(process->pid, NULL, 0);
	close(report[0]);
	return error;
}

bool start_process(struct process *process)
{
	int error = spawn(process);

	if (!error)
		return true;
	say("cannot run %s: %s", printable(process->command[0]), strerror(error));
	process->status = W_EXITCODE(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE, 0);
	return false;
}

/* The terminal signals the job itself, and a second Ctrl-C makes mpirun skip its clean-up. */
static bool job_has_it_too(const siginfo_t *signal)
{
	return signal->si_code == SI_KERNEL &&
	       (signal->si_signo == SIGINT || signal->si_signo == SIGQUIT);
}

bool await_process(struct process *process, const struct timespec *timeout)
{
	siginfo_t signal;

	while (waitpid(process->pid, &process->status, WNOHANG) != process->pid) {
		if (sigtimedwait(&held, &signal, timeout) < 0) {
			if (errno == EAGAIN)
				return false;
			continue;
		}
		note_signal(signal.si_signo);
		if (signal.si_signo != SIGCHLD && !job_has_it_too(&signal))
			kill(process->pid, signal.si_signo);
	}
	return true;
}

/* A shell tells a death by signal from an exit, and stops a script only for the first. */
int end_like(int status)
{
	sigset_t only;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	fflush(stdout);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
