// Every `extern __shared__` array of a source is linked as another name for this one. Static arrays are found relative to it.
#include "runtime.h"

extern "C" {
alignas(1 << 18) thread_local char kg_dynamic_shared[1 << 18];
}

KG_EXPORT void* kg_dynamic_shared_address() { return kg_dynamic_shared; }
