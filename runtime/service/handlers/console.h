/* The monitor's trusted console, as a terminal. No byte of it passes through the OS. */
#ifndef SERVICE_CONSOLE_H
#define SERVICE_CONSOLE_H

#include "files/file.h"

/* Takes the console, or ends the box with the reason why not. */
void console_begin(void);
/* Waits until all output is shown. If a signal is ending the program, it soon gives up. */
void console_end(bool is_patient);

struct file *console_open(uint32_t flags);
bool is_console(const struct file *file);
/* Sets what `stat` tells of the device itself. */
void console_describe(struct mb_stat *stat);
/* The requests of a terminal. Any other gives -ENOTTY. It may block. */
int64_t console_ioctl(struct file *file, unsigned int request, uint64_t argument);

#endif
