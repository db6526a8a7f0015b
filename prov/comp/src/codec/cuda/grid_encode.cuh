/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encodes grid and lossy. The first pieces of a task each try one pair of orders on a sample. The
 * rest take the cheapest pair, and each works out the residuals of one block for pack. A value is
 * read again to predict others, so the trials also take a snapshot, which the blocks read.
 */
#include "codec/cuda/pack_encode.cuh"

namespace grid
{

constexpr u32 ORDERS = GRID_ORDER_MAX + 1;
/* After pack's notes comes the price of each trial. */
constexpr u32 FIRST_PRICE = pack::NOTES, NOT_TRIED = ~0u;

static_assert(COMP_GRID_TRIALS == ORDERS * ORDERS && GRID_AXES == 2, "a trial for each pair");
static_assert(FIRST_PRICE + COMP_GRID_TRIALS <= COMP_NOTES, "the gate has too few notes");

DEVICE void set_orders(grid_mode &mode, u32 trial)
{
	mode.orders[0] = trial % ORDERS;
	mode.orders[1] = trial / ORDERS;
}

template <typename T> DEVICE T number_at(const u8 *elements, u32 knee, u32 i)
{
	T bits = 0;

	if ((uintptr_t)elements % sizeof(T) == 0) {
		bits = reinterpret_cast<const T *>(elements)[i];
	} else {
#pragma unroll 1
		for (u32 byte = 0; byte < sizeof(T); byte++)
			bits |= (T)elements[i * sizeof(T) + byte] << 8 * byte;
	}
	return sizeof(T) >= 4 && knee ? (T)grid_quantise(bits, knee, sizeof(T)) : bits;
}

template <typename T, typename Value> DEVICE T differ(u32 highest, u32 lag, u32 i, Value value)
{
	const u32 order = min(highest, (u32)(i >= lag) + (i >= 2 * lag));
	const T near = order > 0 ? value(i - lag) : 0, far = order > 1 ? value(i - 2 * lag) : 0;

	return value(i) - (T)grid_predict(order, near, far);
}

/* Elements from `first` on. A gap is left midway between the rows that pack's search looks at. */
struct window {
	u32 first, count, gap;
};

/* Puts their residuals in sh.plain. */
DEVICE void fill(pack::encoder &sh, const u8 *plain, const grid_mode &mode, const window &w)
{
	const u8 *elements = plain + mode.skip;

	pack::with_type(mode.size, [&](auto type) {
		using T = decltype(type);
		constexpr u32 pitch = PACK_BLOCK / sizeof(T) / PACK_ROWS;
		auto number = [&](u32 i) { return number_at<T>(elements, mode.knee, i); };
		auto across_rows = [&](u32 i) {
			return differ<T>(mode.orders[0], mode.lags[0], i, number);
		};

		for (u32 i = threadIdx.x; i < w.count; i += pack::THREADS)
			reinterpret_cast<T *>(sh.plain.bytes)[i] = differ<T>(
				mode.orders[1], mode.lags[1],
				w.first + i + (i + pitch / 2) / pitch * w.gap, across_rows);
	});
}

DEVICE void post_price(const comp_launch &launch, const piece &p, u32 price)
{
	if (threadIdx.x == 0)
		note_post(launch, p, FIRST_PRICE + p.index, price);
}

/* A tie goes to the lowest orders, also where none was tried. */
DEVICE u32 cheapest_trial(const comp_launch &launch, const piece &p)
{
	const u32 price = lane_id() < COMP_GRID_TRIALS
				  ? note_await(launch, p, FIRST_PRICE + lane_id())
				  : NOT_TRIED;

	return __reduce_min_sync(ALL_LANES, price << 8 | lane_id()) & 0xff;
}

DEVICE void put_header(const comp_task &task, const grid_mode &mode, const grid_layout &parts)
{
	const u32 t = threadIdx.x;

	if (t < GRID_HEADER / 4)
		at<u32>(task.coded)[t] = t == 0	  ? grid_mode_word(&mode)
					 : t == 1 ? mode.lags[0]
						  : mode.lags[1];
	if (t < parts.body - GRID_HEADER)
		at<u8>(task.coded)[GRID_HEADER + t] =
			t < parts.edges
				? at<const u8>(task.plain)[grid_edge_at(&mode, parts.count, t)]
				: 0;
}

/* These two settle a piece's orders and window, or return false if it has nothing more to do. */

DEVICE bool start_trial(const comp_launch &launch, const piece &p, const grid_layout &parts,
			grid_mode &mode, window &w)
{
	const grid_mode &highest = p.task.mode;

	set_orders(mode, p.index);
	w.first = grid_lead_in(&highest);
	if (w.first) {
		take_snapshot(p.task, p.index * pack::THREADS + threadIdx.x,
			      COMP_GRID_TRIALS * pack::THREADS);
		/* The price tells the blocks that this share is in place. */
		__threadfence();
		__syncthreads();
	}
	w.count = min(parts.count - w.first, (u32)PACK_BLOCK / mode.size);
	w.gap = (parts.count - w.first - w.count) / PACK_ROWS;
	if (w.first && mode.orders[0] <= highest.orders[0] && mode.orders[1] <= highest.orders[1])
		return true;
	post_price(launch, p, NOT_TRIED);
	return false;
}

DEVICE bool start_block(const comp_launch &launch, const piece &p, const grid_layout &parts,
			const pack::site &block, grid_mode &mode, window &w)
{
	if (block.index >= pack_blocks(block.chunk_len))
		return false;
	set_orders(mode, cheapest_trial(launch, p));
	__threadfence();
	__syncwarp();
	if (block.index == 0)
		put_header(p.task, mode, parts);
	w = { block.index * PACK_BLOCK / mode.size, pack::len_of(block) / mode.size, 0 };
	return true;
}

/* Trials and blocks share one call of the search, which is most of the kernel's code. */
DEVICE void encode(const comp_launch &launch, const piece &p, pack::encoder &sh)
{
	grid_mode mode = p.task.mode;
	const grid_layout parts = grid_layout_of(&mode, p.task.plain_len);
	const pack::site block = { parts.body, parts.count * mode.size,
				   p.index - COMP_GRID_TRIALS };
	const bool is_trial = p.index < COMP_GRID_TRIALS;
	pack_mode found;
	u32 cost = 0;
	window w;

	/* A chunk with no whole element has no size, and is declined as on the host. */
	if (!mode.size || parts.body > p.task.coded_len ||
	    !(is_trial ? start_trial(launch, p, parts, mode, w)
		       : start_block(launch, p, parts, block, mode, w)))
		return;

	const bool searches =
		is_trial || pack::must_search(block.index, grid_lead_in(&mode) * mode.size);

	fill(sh, !is_trial && grid_lead_in(&mode) ? snapshot_of(p.task) : at<u8>(p.task.plain),
	     mode, w);
	if (searches) {
		__syncthreads();
		cost = pack::search(sh.search, sh.plain.bytes, w.count * mode.size, mode.size, 0,
				    found);
	}
	if (is_trial)
		post_price(launch, p, grid_price(cost, mode.orders[0] + mode.orders[1]));
	else
		pack::encode_block(launch, p, sh, block, sh.plain.bytes, searches, found);
}

} // namespace grid
