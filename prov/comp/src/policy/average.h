/* SPDX-License-Identifier: BSD-2-Clause */
/* A running average of the time that a byte takes, weighted by bytes. */
#ifndef COMP_AVERAGE_H
#define COMP_AVERAGE_H

#include <stdint.h>

struct comp_average {
	double pace;   /* nanoseconds a byte */
	double weight; /* bytes */
	unsigned int slow_run;
};

void comp_average_add(struct comp_average *average, double bytes, double time);
/* This many bytes have passed unmeasured, so the next measurement counts for more. */
void comp_average_age(struct comp_average *average, double bytes);

#endif /* COMP_AVERAGE_H */
