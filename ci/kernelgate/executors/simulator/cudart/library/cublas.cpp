// cuBLAS's matrix products and its batched triangular solve, on the host. Matrices lie by columns.
#include "cudart.h"

namespace {

enum Status { kOk = 0, kNotInitialized = 1, kBadValue = 7, kFailed = 13 };
enum Type { kF32 = 0, kF64 = 1, kF16 = 2, kBf16 = 14 };
enum Compute { kIn16 = 64, kIn16Pedantic, kIn32 = 68, kIn64 = 70, kIn64Pedantic, kIn32I, kIn32IPedantic };

int size_of(Type type) {
  if (type != kF32 && type != kF64 && type != kF16 && type != kBf16) refuse("cuBLAS for this data type");
  return type == kF64 ? 8 : type == kF32 ? 4 : 2;
}

double load(const void* values, Type type, size_t at) {
  if (type == kF64 || type == kF32)
    return type == kF64 ? static_cast<const double*>(values)[at] : static_cast<const float*>(values)[at];
  return type == kF16 ? f16::value(static_cast<const u16*>(values)[at]) : bf16::value(static_cast<const u16*>(values)[at]);
}

void store(void* values, Type type, size_t at, double value) {
  if (type == kF64) static_cast<double*>(values)[at] = value;
  if (type == kF32) static_cast<float*>(values)[at] = value;
  if (type == kF16 || type == kBf16) static_cast<u16*>(values)[at] = type == kF16 ? f16::round(value) : bf16::round(value);
}

// One operand of a batch: matrices `stride` elements apart, or a table of pointers on the device.
struct Batch {
  const void* start;
  Type type;
  int leading;
  long stride;
  bool is_table;

  const char* matrix(int at) const {
    if (!is_table) return static_cast<const char*>(start) + at * stride * size_of(type);
    return *static_cast<const char* const*>(checked(static_cast<const char* const*>(start) + at, sizeof(void*), false));
  }

  void* column(int at, int number, int rows, bool writes = false) const {
    return checked(matrix(at) + size_t(number) * leading * size_of(type), size_t(rows) * size_of(type), writes);
  }

  static void* checked(const void* pointer, size_t bytes, bool writes) {
    void* found = writes ? for_writing(pointer, bytes) : for_reading(pointer, bytes);
    if (!found && bytes) Request("cublas_out_of_bounds").send();
    if (!writes) require_defined(pointer, bytes);
    return found;
  }

  // As doubles, with element (row, column) at row * row_step + column * column_step.
  void unpack(double* to, int at, int rows, int columns, size_t row_step, size_t column_step) const {
    for (int number = 0; number < columns; ++number) {
      const void* values = column(at, number, rows);
      for (int row = 0; row < rows; ++row) to[row * row_step + number * column_step] = load(values, type, row);
    }
  }
};

struct Product {
  int is_a_transposed, is_b_transposed, m, n, k;
  const void *alpha, *beta;
};

Status multiply(void* handle, const Product& product, const Batch& a, const Batch& b, const Batch& c, int count, Type of_scalars) {
  const Locked locked;
  const auto [is_a_transposed, is_b_transposed, m, n, k, alpha, beta] = product;
  if (!handle) return kNotInitialized;
  if ((m | n | k | count) < 0 || a.leading < (is_a_transposed ? k : m) || b.leading < (is_b_transposed ? n : k) || c.leading < m)
    return kBadValue;
  if (usable()) return kFailed;
  const double scale = load(alpha, of_scalars, 0), kept = load(beta, of_scalars, 0);
  double *rows = static_cast<double*>(calloc(size_t(m + n) * k + 1, sizeof(double))), *columns = rows + size_t(m) * k;
  for (int at = 0; at < count && m && n; ++at) {
    is_a_transposed ? a.unpack(rows, at, k, m, 1, k) : a.unpack(rows, at, m, k, k, 1);
    is_b_transposed ? b.unpack(columns, at, n, k, k, 1) : b.unpack(columns, at, k, n, 1, k);
    for (size_t column = 0; column < n; ++column) {
      void* out = c.column(at, column, m, true);
      for (size_t row = 0; row < m; ++row) {
#pragma clang fp reassociate(on)
        double sum = 0;
        for (size_t e = 0; e < k; ++e) sum += rows[row * k + e] * columns[column * k + e];
        store(out, c.type, row, scale * sum + (kept ? kept * load(out, c.type, row) : 0));
      }
    }
  }
  free(rows);
  return kOk;
}

Type scalars_of(int compute) {
  if (compute == kIn32I || compute == kIn32IPedantic) refuse("cuBLAS for integers");
  if (compute < kIn16) return Type(compute);  // as CUDA 10 named it
  return compute < kIn32 ? kF16 : compute == kIn64 || compute == kIn64Pedantic ? kF64 : kF32;
}

}  // namespace

KG_EXPORT Status cublasCreate_v2(void** handle) { return *handle = calloc(1, sizeof(void*)), kOk; }  // it holds its stream
KG_EXPORT Status cublasDestroy_v2(void* handle) { return handle ? (free(handle), kOk) : kNotInitialized; }
KG_EXPORT Status cublasLtCreate(void** handle) { return cublasCreate_v2(handle); }
KG_EXPORT Status cublasLtDestroy(void* handle) { return cublasDestroy_v2(handle); }
KG_EXPORT Status cublasSetStream_v2(void** handle, void* stream) { return handle ? (*handle = stream, kOk) : kNotInitialized; }
KG_EXPORT Status cublasGetStream_v2(void** handle, void** stream) { return handle ? (*stream = *handle, kOk) : kNotInitialized; }
KG_EXPORT Status cublasSetMathMode(void* handle) { return handle ? kOk : kNotInitialized; }
KG_EXPORT Status cublasSetWorkspace_v2(void* handle) { return handle ? kOk : kNotInitialized; }
KG_EXPORT Status cublasLoggerConfigure() { return kOk; }

KG_EXPORT const char* cublasGetStatusString(Status status) {
  return status == kOk               ? "success"
         : status == kNotInitialized ? "no handle"
         : status == kBadValue       ? "a wrong argument"
                                     : "an earlier kernel failed";
}

#define KG_SHAPE void *handle, int op_a, int op_b, int m, int n, int k, const void *alpha
#define KG_PRODUCT handle, {op_a, op_b, m, n, k, alpha, beta}

KG_EXPORT Status cublasGemmStridedBatchedEx(KG_SHAPE, void* a, Type of_a, int lda, long stride_a, void* b, Type of_b, int ldb,
                                            long stride_b, void* beta, void* c, Type of_c, int ldc, long stride_c, int count,
                                            int compute) {
  return multiply(KG_PRODUCT, {a, of_a, lda, stride_a}, {b, of_b, ldb, stride_b}, {c, of_c, ldc, stride_c}, count, scalars_of(compute));
}

KG_EXPORT Status cublasGemmBatchedEx(KG_SHAPE, void* a, Type of_a, int lda, void* b, Type of_b, int ldb, void* beta, void* c,
                                     Type of_c, int ldc, int count, int compute) {
  return multiply(KG_PRODUCT, {a, of_a, lda, 0, true}, {b, of_b, ldb, 0, true}, {c, of_c, ldc, 0, true}, count, scalars_of(compute));
}

KG_EXPORT Status cublasGemmEx(KG_SHAPE, void* a, Type of_a, int lda, void* b, Type of_b, int ldb, void* beta, void* c, Type of_c,
                              int ldc, int compute) {
  return multiply(KG_PRODUCT, {a, of_a, lda}, {b, of_b, ldb}, {c, of_c, ldc}, 1, scalars_of(compute));
}

#define KG_OF_ONE_TYPE(plain, batched, strided, type)                                                                             \
  KG_EXPORT Status plain(KG_SHAPE, void* a, int lda, void* b, int ldb, void* beta, void* c, int ldc) {                            \
    return multiply(KG_PRODUCT, {a, type, lda}, {b, type, ldb}, {c, type, ldc}, 1, type);                                         \
  }                                                                                                                               \
  KG_EXPORT Status batched(KG_SHAPE, void* a, int lda, void* b, int ldb, void* beta, void* c, int ldc, int count) {               \
    return multiply(KG_PRODUCT, {a, type, lda, 0, true}, {b, type, ldb, 0, true}, {c, type, ldc, 0, true}, count, type);          \
  }                                                                                                                               \
  KG_EXPORT Status strided(KG_SHAPE, void* a, int lda, long sa, void* b, int ldb, long sb, void* beta, void* c, int ldc, long sc, \
                           int count) {                                                                                           \
    return multiply(KG_PRODUCT, {a, type, lda, sa}, {b, type, ldb, sb}, {c, type, ldc, sc}, count, type);                         \
  }
KG_OF_ONE_TYPE(cublasSgemm_v2, cublasSgemmBatched, cublasSgemmStridedBatched, kF32)
KG_OF_ONE_TYPE(cublasDgemm_v2, cublasDgemmBatched, cublasDgemmStridedBatched, kF64)
KG_OF_ONE_TYPE(cublasHgemm, cublasHgemmBatched, cublasHgemmStridedBatched, kF16)

// Solves op(A) X = alpha B, or X op(A) = alpha B, which is the same for the transposes. X replaces B.
KG_EXPORT Status cublasStrsmBatched(void* handle, int is_on_right, int is_upper, int is_transposed, int has_unit_diagonal, int m, int n,
                                    const float* alpha, void* a_table, int lda, void* b_table, int ldb, int count) {
  const Locked locked;
  const int size = is_on_right ? n : m;
  if (!handle) return kNotInitialized;
  if ((m | n | count) < 0 || lda < size || ldb < m) return kBadValue;
  if (usable()) return kFailed;
  const bool is_flipped = bool(is_transposed) != bool(is_on_right), goes_up = bool(is_upper) != is_flipped;
  const size_t step = is_on_right ? ldb : 1, system_step = is_on_right ? 1 : ldb;
  for (int at = 0; at < count && m && n; ++at) {
    const auto* a = static_cast<float*>(Batch{a_table, kF32, lda, 0, true}.column(at, 0, (size - 1) * lda + size));
    auto* b = static_cast<float*>(Batch{b_table, kF32, ldb, 0, true}.column(at, 0, (n - 1) * ldb + m, true));
    for (float* x = b; x != b + (is_on_right ? m : n) * system_step; x += system_step) {
      for (int done = 0; done < size; ++done) {
        const size_t row = goes_up ? size - 1 - done : done, first = goes_up ? row + 1 : 0;
        double rest = double(*alpha) * x[row * step];
        for (size_t e = first; e < first + done; ++e) rest -= double(a[is_flipped ? e + row * lda : row + e * lda]) * x[e * step];
        x[row * step] = has_unit_diagonal ? rest : rest / a[row + row * lda];
      }
    }
  }
  return kOk;
}
