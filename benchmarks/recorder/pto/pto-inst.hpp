// Stands in for pto-isa: tiles, tensors and FIFOs that only describe themselves, and calls that only log.
// recording.py declares the calls and the enums that a kernel names. No standard header is read, for speed.
#pragma once

typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
#define UINT32_MAX 4294967295u

#define AICORE
#define __global__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __biasbuf__

namespace rec {  // Defined in runtime.cpp.
constexpr uint64_t LOCAL_MEMORY = 1ull << 32;
void text(const char *);
void type_in(const char *signature);
void integer(int64_t);
void real(double);
void address(uint64_t);
void begin(const char *signature);
int64_t end();             // A small number that depends on the whole call.
int64_t next_number();     // The next scalar argument of this run.
void *next_buffer(int element_size, bool is_float);
void run_seeds(const char *signature, void (*run)());
bool logs_sync();
}  // namespace rec

template <int Kind>
struct Float8 { uint8_t bits; };
struct bfloat16_t {
  uint16_t bits;
  bfloat16_t() = default;
  bfloat16_t(float value) {
    uint32_t wide = __builtin_bit_cast(uint32_t, value);
    bits = (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};
using half = _Float16;
using float8_e4m3_t = Float8<0>;
using float8_e5m2_t = Float8<1>;
using float8_e8m0_t = Float8<2>;
using hifloat8_t = Float8<3>;
using float4_e1m2x2_t = Float8<4>;
using float4_e2m1x2_t = Float8<5>;

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum mem_dsb_t { DSB_ALL, DSB_DDR };
constexpr int FFTS_MODE_VAL = 2;

namespace rec {
template <class T>
void type() { type_in(__PRETTY_FUNCTION__); }
template <class T>
constexpr bool is_float = __is_same(T, float) || __is_same(T, double) || __is_same(T, half) || __is_same(T, bfloat16_t);

template <class T>
void show(const T &value) {
  type<T>();
  if constexpr (requires { value.show(); }) value.show();
  else if constexpr (requires { value->show(); }) value->show();
  else if constexpr (requires { *value; }) address((uint64_t)value);
  else if constexpr (__is_enum(T)) integer((int64_t)value);
  else if constexpr (is_float<T>) real((double)value);
  else if constexpr (requires { value + 0; }) integer(value);
}
template <unsigned long N>
void show(const char (&format)[N]) { text(format); }

struct Result {
  int64_t value;
  operator int64_t() const { return value; }
};
template <class... A>
Result call(const char *signature, const A &...args) {
  begin(signature);
  (show(args), ...);
  return {end()};
}
// For intrinsics with plain integer parameters, where the type of an argument does not matter.
template <class... A>
int64_t intrinsic(const char *name, A... args) {
  begin(name);
  (integer((int64_t)args), ...);
  return end();
}

// An object that is the outcome of a call, and that later calls are given.
struct Handle {
  int64_t value = 0;
  void show() const { integer(value); }
};

template <class T>
T argument() {
  if constexpr (requires(T pointer) { *pointer; }) {
    return [&]<class E>(E *) { return (T)next_buffer(sizeof(E), is_float<E>); }(T());
  } else if constexpr (requires { T::argument(); }) return T::argument();
  else if constexpr (__is_same(T, bool)) return next_number() & 1;
  else if constexpr (requires { T(int64_t()); }) return T(next_number());
  else return T();
}
template <class R, class... A>
struct Invocation {
  Invocation(R (*function)(A...), A... args) {
    if constexpr (__is_same(R, void)) function(args...);
    else call("return", function(args...));
  }
};
template <auto Function>
void run(const char *name) {
  run_seeds(name, [] {
    // Braces evaluate the arguments from left to right.
    []<class R, class... A>(R (*function)(A...)) { Invocation<R, A...>{function, argument<A>()...}; }(Function);
  });
}
}  // namespace rec

// One overload for each way in which pto-isa mixes types and values among explicit template arguments.
#define RECORD_AS(NAME, ...) \
  template <__VA_ARGS__, class... A> \
  rec::Result NAME(const A &...args) { return rec::call(__PRETTY_FUNCTION__, args...); }
#define RECORD(NAME) \
  RECORD_AS(NAME, class... T) \
  RECORD_AS(NAME, auto V, auto... W) \
  RECORD_AS(NAME, auto V, class T, class... U) \
  RECORD_AS(NAME, auto V, auto W, class T, class... U) \
  RECORD_AS(NAME, auto V, class T, class U, auto W, auto... X) \
  RECORD_AS(NAME, class T, auto V, auto... W) \
  RECORD_AS(NAME, class T, class U, auto V, auto... W) \
  RECORD_AS(NAME, class T, class U, class X, auto V, auto... W) \
  RECORD_AS(NAME, class T, class U, class X, class Y, auto V, auto... W) \
  RECORD_AS(NAME, class T, class U, class X, class Y, class Z, auto V, auto... W) \
  RECORD_AS(NAME, class T, class U, class X, class Y, class Z, class Q, auto V, auto... W)
#define INTRINSIC(NAME) \
  template <class... A> \
  int64_t NAME(A... args) { return rec::intrinsic(#NAME, args...); }
#define SYNC(NAME) \
  template <class... A> \
  void NAME(A... args) { if (rec::logs_sync()) rec::intrinsic(#NAME, args...); }

SYNC(set_flag) SYNC(wait_flag) SYNC(pipe_barrier) SYNC(get_buf) SYNC(rls_buf)
INTRINSIC(set_mask_norm) INTRINSIC(set_vector_mask) INTRINSIC(dcci) INTRINSIC(dsb) INTRINSIC(trap)
INTRINSIC(set_ffts_base_addr) INTRINSIC(ffts_cross_core_sync) INTRINSIC(wait_flag_dev)
INTRINSIC(set_intra_block) INTRINSIC(wait_intra_block) INTRINSIC(getFFTSMsg)
INTRINSIC(get_ctrl) INTRINSIC(set_ctrl)
inline uint64_t sbitset0(uint64_t word, int bit) { return word & ~(1ull << bit); }
inline uint64_t sbitset1(uint64_t word, int bit) { return word | 1ull << bit; }
int64_t get_block_idx(), get_block_num(), get_subblockid(), get_subblockdim();
namespace cce { RECORD(printf) }

namespace pto {
template <auto Space, class T, int Rows, int Cols, auto Major, int ValidRows, int ValidCols, auto Box, int Fractal,
          auto Pad, auto Compact>
struct Tile {
  uint64_t at = 0;
  unsigned rows = ValidRows, cols = ValidCols;
  Tile() = default;
  Tile(unsigned r, unsigned c) requires(ValidRows < 0 && ValidCols < 0) : rows(r), cols(c) {}
  Tile(unsigned n) requires((ValidRows < 0) != (ValidCols < 0)) { (ValidRows < 0 ? rows : cols) = n; }
  T *data() const { return (T *)(rec::LOCAL_MEMORY + at); }
  unsigned GetValidRow() const { return rows; }
  unsigned GetValidCol() const { return cols; }
  void SetValidShape(unsigned r, unsigned c) requires(ValidRows < 0 && ValidCols < 0) { rows = r, cols = c; }
  T GetValue(uint32_t offset) const { return T(rec::call("GetValue", *this, offset).value); }
  void SetValue(uint32_t offset, T value) { rec::call("SetValue", *this, offset, value); }
  void show() const { rec::address((uint64_t)data()), rec::integer((int)rows), rec::integer((int)cols); }
  static Tile argument() {
    Tile tile;
    tile.at = 1024 * rec::next_number();
    return tile;
  }
};
template <class T>
void TASSIGN(T &tile, uint64_t address) { tile.at = address % rec::LOCAL_MEMORY; }
template <class T, class U>
void TRESHAPE(T &tile, U &source) { tile.at = source.at; }
inline uint64_t GetScaleAddr(const void *data) { return (uint64_t)data % rec::LOCAL_MEMORY / 16; }

template <int64_t... N>
struct Extents {
  int64_t at[5] = {N...};
  Extents() = default;
  Extents(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) {
    const int64_t given[] = {a, b, c, d, e};
    for (int i = 0; i < 5; ++i) at[i] = at[i] == -1 ? given[i] : at[i];
  }
  void choose() { for (int64_t &n : at) n = n == -1 ? rec::next_number() : n; }
};
template <int64_t... N>
struct Shape : Extents<N...> { using Extents<N...>::Extents; };
template <int64_t... N>
struct Stride : Extents<N...> { using Extents<N...>::Extents; };
// The shape and strides of MX scales, which lie in blocks of 16 lines. The layout's name says which way lines run.
template <auto Layout>
int64_t pick(int64_t for_a, int64_t for_b) { return __builtin_strstr(__PRETTY_FUNCTION__, "MX_A") ? for_a : for_b; }
template <class T, int Rows, int Cols, auto Layout>
struct TileShape2D : Extents<-1, -1, -1, -1, -1> {
  TileShape2D(int64_t r = Rows, int64_t c = Cols) : Extents(1, pick<Layout>(r, c) / 16, pick<Layout>(c, r) / 2, 16, 2) {}
};
template <class T, int Rows, int Cols, auto Layout>
struct BaseShape2D : Extents<-1, -1, -1, -1, -1> {
  using Extents::Extents;
  BaseShape2D(int64_t r = Rows, int64_t c = Cols) : Extents(r * c, pick<Layout>(c, r) * 16, 32, 2, 1) {}
};

template <class T, class S, class D, auto Layout>
struct GlobalTensor {
  T *pointer;
  S shape;
  D stride;
  GlobalTensor(T *p = nullptr, const S &s = S(), const D &d = D()) : pointer(p), shape(s), stride(d) {}
  T *data() const { return pointer; }
  int64_t GetShape(int dim) const { return shape.at[dim]; }
  int64_t GetStride(int dim) const { return stride.at[dim]; }
  void show() const {
    rec::address((uint64_t)pointer);
    for (int i = 0; i < 5; ++i) rec::integer(shape.at[i]), rec::integer(stride.at[i]);
  }
  static GlobalTensor argument() {
    GlobalTensor view(rec::argument<T *>());
    view.shape.choose(), view.stride.choose();
    return view;
  }
};

template <int Flag, auto Direction, int SlotSize, int Slots, int LocalSlots, bool NoSplit>
struct TPipe {
  const void *gm;
  uint32_t c2v, v2c;
  TPipe(const void *g, uint32_t c, uint32_t v) : gm(g), c2v(c), v2c(v) { rec::call("TPipe", *this); }
  void show() const {
    rec::address((uint64_t)gm), rec::address(rec::LOCAL_MEMORY + c2v), rec::address(rec::LOCAL_MEMORY + v2c);
  }
};
template <auto... V>
struct FixpipeParams {};
struct MrgSortExecutedNumList {
  uint16_t a, b, c, d;
  void show() const { rec::integer(a), rec::integer(b), rec::integer(c), rec::integer(d); }
};
template <int N>
struct Words {
  uint32_t at[N];
  void show() const { for (uint32_t word : at) rec::integer(word); }
};
using TRandomKey = Words<2>;
using TRandomCounter = Words<4>;

namespace comm {
using AsyncSession = rec::Handle;
struct AsyncEvent : rec::Handle {
  AsyncEvent(rec::Result result = {}) : Handle{result} {}
  bool Wait(const AsyncSession &session) const { return rec::call("Wait", *this, session).value & 1; }
  bool Test(const AsyncSession &session) const { return rec::call("Test", *this, session).value & 1; }
};
template <class View>
struct ParallelGroup {
  View *members;
  int size, root;
  static ParallelGroup Create(View *members, int size, int root) { return {members, size, root}; }
  void show() const {
    for (int i = 0; i < size; ++i) members[i].show();
    rec::integer(root);
  }
};
namespace sdma {
struct SdmaBaseConfig {
  uint64_t block_bytes, block_offset;
  uint32_t queues;
  void show() const { rec::integer(block_bytes), rec::integer(block_offset), rec::integer(queues); }
};
}  // namespace sdma
template <auto Engine, class T>
void BuildAsyncSession(T &scratch, uint8_t *workspace, AsyncSession &session, uint32_t id,
                       const sdma::SdmaBaseConfig &config, uint32_t group) {
  session.value = rec::call(__PRETTY_FUNCTION__, scratch, workspace, id, config, group);
}
}  // namespace comm
struct PrefetchAsyncContext {
  comm::AsyncSession session;
  explicit PrefetchAsyncContext(uint8_t *workspace) : session{(int64_t)workspace} {}
  void show() const { session.show(); }
};
}  // namespace pto
