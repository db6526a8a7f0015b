/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Small copies through gdrcopy, which is loaded at run time. Mapping a page of device memory costs
 * as much as dozens of the driver's copies, so only pages that are used often get a window.
 */
#include "mem/gdr.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/limits.h"
#include "base/log.h"
#include "mem/access.h"

#define GPU_PAGE COMP_KB(64)
/* 16 MiB in all, of an aperture that may have only 256 MiB. */
#define WINDOWS 256
#define USES_TO_MAP 16
#define USES_MAX (4 * USES_TO_MAP)
/* Loads across PCIe are not prefetched, so above this the copy engine is faster. */
#define READ_MAX COMP_KB(2)
#define WRITE_MAX COMP_EAGER_MAX

/* gdr_mh_t */
struct pin {
	unsigned long handle;
};

/* The calls of libgdrapi.so.2. */
static struct {
	void *(*open)(void);
	int (*pin)(void *gdr, unsigned long address, size_t size, uint64_t token, uint32_t space,
		   struct pin *pin);
	int (*unpin)(void *gdr, struct pin pin);
	int (*map)(void *gdr, struct pin pin, void **host, size_t size);
	int (*unmap)(void *gdr, struct pin pin, void *host, size_t size);
	int (*write)(struct pin pin, void *mapped, const void *host, size_t len);
	int (*read)(struct pin pin, void *host, const void *mapped, size_t len);
} api;

/* A page as part of one allocation, since the next at its address is other memory. */
struct window {
	struct comp_allocation allocation;
	uint64_t page;
	enum {
		WINDOW_COUNTING,
		WINDOW_MAPPED,
		WINDOW_REFUSED,
	} state;
	unsigned int uses; /* less those of other pages that wanted its place */
	struct pin pin;
	void *host;
};

static atomic_bool permitted = true;
static void *gdr;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct window windows[WINDOWS];

void comp_device_permit_gdrcopy(bool permit)
{
	permitted = permit;
}

static void load(void)
{
	static const struct {
		const char *name;
		void *slot;
	} symbols[] = {
		{ "gdr_open", &api.open },
		{ "gdr_pin_buffer", &api.pin },
		{ "gdr_unpin_buffer", &api.unpin },
		{ "gdr_map", &api.map },
		{ "gdr_unmap", &api.unmap },
		{ "gdr_copy_to_mapping", &api.write },
		{ "gdr_copy_from_mapping", &api.read },
	};
	void *library = dlopen("libgdrapi.so.2", RTLD_NOW | RTLD_LOCAL);

	for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
		void **slot = symbols[i].slot;

		*slot = library ? dlsym(library, symbols[i].name) : NULL;
		if (!*slot)
			return;
	}
	gdr = api.open();
	if (gdr)
		COMP_INFO("small device buffers are copied by gdrcopy");
	else
		COMP_WARN("gdrcopy is installed but does not open; is gdrdrv loaded?");
}

static void window_clear(struct window *window)
{
	if (window->state == WINDOW_MAPPED) {
		api.unmap(gdr, window->pin, window->host, GPU_PAGE);
		api.unpin(gdr, window->pin);
	}
	*window = (struct window){ 0 };
}

/* A pin may keep freed memory from being reused. */
static void clear_freed(void)
{
	for (struct window *window = windows; window < windows + WINDOWS; window++) {
		if (window->state == WINDOW_MAPPED && !comp_allocation_is_live(&window->allocation))
			window_clear(window);
	}
}

static void window_map(struct window *window)
{
	clear_freed();
	window->state = WINDOW_REFUSED;
	if (api.pin(gdr, window->page, GPU_PAGE, 0, 0, &window->pin))
		return;
	if (api.map(gdr, window->pin, &window->host, GPU_PAGE))
		api.unpin(gdr, window->pin);
	else
		window->state = WINDOW_MAPPED;
}

/* Counts a use of the page, and returns its window if that is mapped. */
static struct window *window_for(const struct comp_allocation *allocation, uint64_t page)
{
	struct window *window = &windows[(allocation->id * 7 + page / GPU_PAGE) % WINDOWS];

	if (window->allocation.id != allocation->id || window->page != page) {
		if (window->uses && --window->uses)
			return NULL;
		window_clear(window);
		window->allocation = *allocation;
		window->page = page;
	}
	window->uses = MIN(window->uses + 1, USES_MAX);
	if (window->state == WINDOW_COUNTING && window->uses >= USES_TO_MAP)
		window_map(window);
	return window->state == WINDOW_MAPPED ? window : NULL;
}

static bool copy_in_page(const struct comp_allocation *allocation, uint64_t address, char *host,
			 size_t len, bool out)
{
	struct window *window = window_for(allocation, address - address % GPU_PAGE);
	char *mapped;

	if (!window)
		return false;
	mapped = (char *)window->host + address % GPU_PAGE;
	return !(out ? api.read(window->pin, host, mapped, len)
		     : api.write(window->pin, mapped, host, len));
}

static bool copy(uint64_t address, char *host, size_t len, bool out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t first = MIN(len, GPU_PAGE - address % GPU_PAGE);
	struct comp_allocation allocation;
	bool done;

	if (!permitted)
		return false;
	pthread_once(&once, load);
	if (!gdr || !comp_allocation_at((void *)address, &allocation) ||
	    len > allocation.base + allocation.size - address)
		return false;
	pthread_mutex_lock(&lock);
	done = copy_in_page(&allocation, address, host, first, out) &&
	       (first == len ||
		copy_in_page(&allocation, address + first, host + first, len - first, out));
	pthread_mutex_unlock(&lock);
	return done;
}

bool comp_gdr_read(void *host, const void *src, size_t len)
{
	return len <= READ_MAX && copy((uintptr_t)src, host, len, true);
}

bool comp_gdr_write(void *dst, const void *host, size_t len)
{
	return len <= WRITE_MAX && copy((uintptr_t)dst, (char *)host, len, false);
}
