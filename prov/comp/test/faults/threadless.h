/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seed must repeat exactly, and a target that stalls must stop altogether. So these replace the C
 * library's: comp's threads never run, and its page monitor takes any memory and reports no change.
 */
#ifndef FAULTS_THREADLESS_H
#define FAULTS_THREADLESS_H

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYSCALL_ARGS 6

#pragma GCC visibility push(default)

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg)
{
	return 0;
}

int pthread_join(pthread_t thread, void **result)
{
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	return 0;
}

/* It passes on more arguments than it may have been given, as the real one does. */
__attribute__((no_sanitize_address)) long syscall(long number, ...)
{
	static long (*real)(long, ...);
	long args[SYSCALL_ARGS];
	va_list list;

	if (number == SYS_userfaultfd)
		return eventfd(0, 0);
	if (!real)
		real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_start(list, number);
	for (size_t i = 0; i < SYSCALL_ARGS; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

#pragma GCC visibility pop

#endif /* FAULTS_THREADLESS_H */
