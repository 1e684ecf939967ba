/* Keeps LLVM from ending the process. Its fatal errors cannot return, so the work runs on a thread that can be lost. */
#pragma once

#include "compiler/ir/diag.h"

/* Runs `work` with a deep stack and the default floating-point mode, and waits for it. A fatal error of LLVM's
 * becomes `error`, and what `work` had allocated by then is not freed. True if `error` is still clear. */
bool tly_run_guarded(void (*work)(void *context), void *context, TlyError *error);

/* Rehearses `work` in a copy of the process, for input that LLVM may not survive at all. */
bool tly_would_crash(void (*work)(void *context), void *context);
