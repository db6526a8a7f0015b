/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures of memory and of work that do not depend on how busy the machine is. */
#include "internal.h"

#include <malloc.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* Defined by the sanitizers, whose allocators mallinfo2() does not see. */
size_t sanitizer_heap(void) __asm__("__sanitizer_get_current_allocated_bytes")
	__attribute__((weak, visibility("default")));

double heap_in_use(void)
{
	struct mallinfo2 heap;

	if (sanitizer_heap)
		return (double)sanitizer_heap();
	heap = mallinfo2();
	return (double)(heap.uordblks + heap.hblkhd);
}

#ifdef __x86_64__

#define TRAP_FLAG 0x100

static volatile struct work work;
static volatile size_t most;

/* The raised signal sets the trap flag, which brings this back after each instruction. */
static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	const uint8_t *next = (const uint8_t *)registers[REG_RIP];

	if (work.instructions >= most) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	registers[REG_EFL] |= TRAP_FLAG;
	work.instructions++;
	if (next[0] != 0x0f || next[1] != 0x05)
		return;
	work.system_calls++;
	if (registers[REG_RAX] == SYS_poll || registers[REG_RAX] == SYS_ppoll)
		work.descriptors += registers[REG_RSI];
}

struct work work_of(void (*function)(void *arg), void *arg, size_t limit)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	OK(sigaction(SIGTRAP, &action, NULL));
	work = (struct work){ 0 };
	most = limit;
	raise(SIGTRAP);
	function(arg);
	most = 0;
	if (work.instructions < 2)
		skip_case("this machine does not single-step");
	return work;
}

#else

struct work work_of(void (*function)(void *arg), void *arg, size_t limit)
{
	skip_case("instructions are counted on x86-64 only");
}

#endif
