/* Each checks a tag of which that byte is wrong, or none if it is negative. */
#ifndef TAGS_H
#define TAGS_H

#include <stdbool.h>

#define TAG_SIZE 16

void monitor_prepare(int wrong_byte);
bool monitor_accepts(void);
void runtime_prepare(int wrong_byte);
bool runtime_accepts(void);

#endif
