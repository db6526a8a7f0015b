/* SPDX-License-Identifier: BSD-2-Clause */
/* The page's drawings. A pointer that rests on a mark shows its figures. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "page.h"
#include "stats/timeline.h"

/* In the drawings' own units, which are pixels on a page of full width. */
#define WIDTH 896
#define LEFT 84
#define PLOT_WIDTH (WIDTH - LEFT - 28)
#define MATRIX_LEFT 16
#define MATRIX_TOP 24
#define MATRIX_SIDE 480
#define CELL_MAX 96
#define CELL_FOR_TEXT 60
#define LABEL_ROOM 20
/* With more processes than this, neighbours share a row and a column. */
#define CELLS_MAX 48

struct slot {
	double plain, coded;
};

/* A band of the timeline's drawing, with its own scale. */
struct panel {
	double top, height;
	double step, most; /* of the values at its rules */
};

/* The least of 1, 2, 5, 10, 20 and so on that covers range in so many steps. */
static double round_step(double range, double steps)
{
	double step = range / steps, unit = pow(10, floor(log10(step)));

	return unit * (step <= unit ? 1 : step <= 2 * unit ? 2 : step <= 5 * unit ? 5 : 10);
}

static struct panel panel_for(double top, double height, double most, double steps)
{
	double step = round_step(most, steps);

	return (struct panel){ top, height, step, ceil(most / step) * step };
}

static double y_of(const struct panel *panel, double value)
{
	return panel->top + panel->height * (1 - value / panel->most);
}

static void draw_rules(FILE *file, const struct panel *panel, bool of_rates)
{
	fprintf(file, "<text x=%d y=%.0f>%s</text>\n", LEFT, panel->top - 10,
		of_rates ? "bytes a second" : "ratio");
	for (long i = 0; i <= lround(panel->most / panel->step); i++) {
		double value = (double)i * panel->step, y = y_of(panel, value);

		fprintf(file,
			"<line x1=%d x2=%d y1=%.1f y2=%.1f /><text x=%d y=%.1f text-anchor=end>",
			LEFT, LEFT + PLOT_WIDTH, y, y, LEFT - 8, y + 4);
		if (of_rates)
			fprintf(file, "%s/s</text>\n", bytes_text(value));
		else
			fprintf(file, "%g</text>\n", value);
	}
}

static void draw_times(FILE *file, double seconds, double y)
{
	double unit = seconds > 4 * 3600 ? 3600 : seconds > 10 * 60 ? 60 : 1;
	double step = round_step(seconds / unit, 8);

	for (int i = 0; i * step * unit <= seconds; i++)
		fprintf(file, "<text x=%.1f y=%.0f text-anchor=middle>%g %s</text>\n",
			LEFT + PLOT_WIDTH * i * step * unit / seconds, y, i * step,
			unit == 1    ? "s"
			: unit == 60 ? "min"
				     : "h");
}

static void draw_bar(FILE *file, const char *class, const struct panel *panel, double x,
		     double width, double value)
{
	fprintf(file, "<rect class=%s x=%.1f y=%.1f width=%.1f height=%.1f />", class, x + 1,
		y_of(panel, value), width - 2, y_of(panel, 0) - y_of(panel, value));
}

/* Returns how many slots there are from the first to the last. */
static size_t list_slots(json_t *timeline, int64_t step, struct slot slots[COMP_SLOTS])
{
	int64_t first = INT64_MAX;
	size_t count = 0;
	const char *key;
	json_t *slot;

	json_object_foreach(timeline, key, slot)
		first = MIN(first, comp_timeline_start_of(key));
	json_object_foreach(timeline, key, slot) {
		size_t index = (comp_timeline_start_of(key) - first) / step;

		if (index >= COMP_SLOTS || !number_of(slot, "plain_bytes"))
			continue;
		slots[index] = (struct slot){ number_of(slot, "plain_bytes"),
					      number_of(slot, "coded_bytes") };
		count = MAX(count, index + 1);
	}
	return count;
}

bool draw_timeline(FILE *file, const json_t *summary)
{
	int64_t step = comp_record_count(summary, "slot_milliseconds");
	struct slot slots[COMP_SLOTS] = { 0 };
	size_t count = list_slots(member(summary, "timeline"), step, slots);
	double seconds = (double)step / 1000, most = 1, most_ratio = 1, width;
	struct panel rates, ratios;

	if (!count)
		return false;
	for (size_t i = 0; i < count; i++) {
		most = fmax(most, fmax(slots[i].plain, slots[i].coded) / seconds);
		most_ratio = fmax(most_ratio, ratio(slots[i].plain, slots[i].coded));
	}
	width = PLOT_WIDTH / (double)count;
	rates = panel_for(24, 180, most, 5);
	ratios = panel_for(244, 100, most_ratio, 4);
	fprintf(file,
		"<svg viewBox='0 0 %d 372' role=img aria-label='Bytes and ratio over time'>\n",
		WIDTH);
	draw_rules(file, &rates, true);
	draw_rules(file, &ratios, false);
	draw_times(file, seconds * (double)count, y_of(&ratios, 0) + 20);
	for (size_t i = 0; i < count; i++) {
		double x = LEFT + width * (double)i, plain = slots[i].plain, coded = slots[i].coded;

		if (!plain)
			continue;
		fprintf(file, "<g><title>from %g s: %s as %s, ratio %.2f</title>",
			seconds * (double)i, bytes_text(plain), bytes_text(coded),
			ratio(plain, coded));
		draw_bar(file, "plain", &rates, x, width, plain / seconds);
		draw_bar(file, "coded", &rates, x, width, coded / seconds);
		draw_bar(file, "ratio", &ratios, x, width, ratio(plain, coded));
		fputs("</g>\n", file);
	}
	fputs("</svg>\n", file);
	return true;
}

struct matrix {
	const json_t **processes; /* by rank, or else by pid */
	size_t count, group, side;
	struct slot cells[CELLS_MAX][CELLS_MAX];
	double most;
};

static int by_rank(const void *one, const void *other)
{
	const json_t *a = *(const json_t *const *)one, *b = *(const json_t *const *)other;
	double lead = number_of(a, "number") - number_of(b, "number");

	return lead ? (lead > 0) - (lead < 0)
		    : strverscmp(text_of(a, "label"), text_of(b, "label"));
}

static void fill(struct matrix *matrix)
{
	json_t *owners = must(json_object()), *value;
	const char *address;
	size_t j;

	for (size_t i = 0; i < matrix->count; i++) {
		json_array_foreach(member(matrix->processes[i], "addresses"), j, value)
			json_object_set_new(owners, json_string_value(value),
					    json_integer((json_int_t)i));
	}
	for (size_t i = 0; i < matrix->count; i++) {
		json_object_foreach(member(matrix->processes[i], "peers"), address, value) {
			size_t to = comp_record_count(owners, address);
			struct slot *cell = &matrix->cells[i / matrix->group][to / matrix->group];

			if (!member(owners, address))
				continue;
			cell->plain += number_of(value, "plain_bytes");
			cell->coded += number_of(value, "wire_bytes");
			matrix->most = fmax(matrix->most, cell->plain);
		}
	}
	json_decref(owners);
}

static const json_t *first_of(const struct matrix *matrix, size_t index)
{
	return matrix->processes[index * matrix->group];
}

static void draw_cell(FILE *file, const struct matrix *matrix, size_t from, size_t to, double size)
{
	const struct slot *cell = &matrix->cells[from][to];
	double x = MATRIX_LEFT + size * (double)to, y = MATRIX_TOP + size * (double)from;
	const char *more = matrix->group > 1 ? " and the next" : "";
	double strength = 0.12 + 0.88 * cell->plain / matrix->most;

	fprintf(file,
		"<g><title>%s%s \u2192 %s%s: %s as %s, ratio %.2f</title>"
		"<rect class=coded fill-opacity=%.2f x=%.1f y=%.1f width=%.1f height=%.1f />",
		html_text(text_of(first_of(matrix, from), "label")), more,
		html_text(text_of(first_of(matrix, to), "label")), more, bytes_text(cell->plain),
		bytes_text(cell->coded), ratio(cell->plain, cell->coded), strength, x, y, size - 1,
		size - 1);
	if (size >= CELL_FOR_TEXT)
		fprintf(file,
			"<text y=%.1f text-anchor=middle style='fill: var(--%s)'><tspan x=%.1f>%s"
			"</tspan><tspan x=%.1f dy=16>%.2fx</tspan></text>",
			y + size / 2 - 4, strength > 0.7 ? "paper" : "ink", x + size / 2,
			bytes_text(cell->plain), x + size / 2, ratio(cell->plain, cell->coded));
	fputs("</g>\n", file);
}

static void draw_labels(FILE *file, const struct matrix *matrix, double size)
{
	for (size_t i = 0; i < matrix->side; i += (size_t)ceil(LABEL_ROOM / size))
		fprintf(file, "<text x=%.1f y=%.1f>%s</text>\n",
			MATRIX_LEFT + size * (double)matrix->side + 8,
			MATRIX_TOP + size * ((double)i + 0.5) + 4,
			html_text(text_of(first_of(matrix, i), "label")));
	for (size_t i = 0; i < matrix->side; i += (size_t)ceil(2 * LABEL_ROOM / size))
		fprintf(file, "<text x=%.1f y=%d text-anchor=middle>%.0f</text>\n",
			MATRIX_LEFT + size * ((double)i + 0.5), MATRIX_TOP - 8,
			number_of(first_of(matrix, i), "number"));
}

static void draw_matrix(FILE *file, const struct matrix *matrix)
{
	double size = fmin(MATRIX_SIDE / (double)matrix->side, CELL_MAX);
	double side = size * (double)matrix->side;

	if (matrix->group > 1)
		fprintf(file, "<p>Each row and column stands for %zu processes.</p>\n",
			matrix->group);
	fprintf(file,
		"<svg viewBox='0 0 %d %.0f' role=img aria-label='Bytes between ranks'>\n"
		"<rect class=empty x=%d y=%d width=%.1f height=%.1f />\n",
		WIDTH, MATRIX_TOP + side + 12, MATRIX_LEFT, MATRIX_TOP, side - 1, side - 1);
	draw_labels(file, matrix, size);
	for (size_t from = 0; from < matrix->side; from++) {
		for (size_t to = 0; to < matrix->side; to++) {
			if (matrix->cells[from][to].plain)
				draw_cell(file, matrix, from, to, size);
		}
	}
	fputs("</svg>\n", file);
}

void draw_pairs(FILE *file, const json_t *processes)
{
	struct matrix *matrix = must(calloc(1, sizeof(*matrix)));

	matrix->count = json_array_size(processes);
	matrix->group = howmany(MAX(matrix->count, 1), CELLS_MAX);
	matrix->side = howmany(matrix->count, matrix->group);
	matrix->processes = must(calloc(matrix->count + 1, sizeof(*matrix->processes)));
	for (size_t i = 0; i < matrix->count; i++)
		matrix->processes[i] = json_array_get(processes, i);
	qsort(matrix->processes, matrix->count, sizeof(*matrix->processes), by_rank);
	fill(matrix);
	if (matrix->most)
		draw_matrix(file, matrix);
	free(matrix->processes);
	free(matrix);
}
