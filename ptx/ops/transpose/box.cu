// The transpose for short axes, such as a pixel shuffle's, where no two of them fill a square tile. A block takes
// a box with as many axes as it needs for long runs, both in the result and in each view. It copies the views'
// runs to shared memory, and gathers the result's runs from there.
#include "ops/transpose/tiles.cuh"

// A number for each axis. The compiler knows the box's shape, so no division by a side is left.
template <int... Values> struct Axes {
  static constexpr int kRank = sizeof...(Values);
  const int of[kRank] = {Values...};

  // A function, so that it is never worked out for pitches, where it would overflow.
  static DEVICE constexpr int product() { return (Values * ...); }
};

// How an operand's part of a box falls into contiguous runs. `Sides` are the box's, but 1 for the axes within a
// run. The outermost of those is `Axis`, and a step along it is `Step` elements.
template <int Axis, int Step, int... Sides> struct Runs {
  static constexpr int kAxis = Axis, kStep = Step;
  using Across = Axes<Sides...>;
};

// An operand in global memory, from the box's corner on.
template <class Source, class Offset, int Rank> struct Strided {
  Source origin;
  Offset strides[Rank];
};

// A view that is copied to shared memory, in `Chunks` of 16 bytes for each run, and read `Piece` elements at a
// time. `Pitches` are in bytes, and negative for an axis that a run takes backwards. They equal the strides
// modulo 16 bytes, so aligned chunks stay aligned even where runs are `Skewed`: start or end anywhere in theirs.
template <class Global, class ItsRuns, class ItsPitches, int Corner, bool Skewed, int Chunks, int Piece, int Swizzle>
struct Copied {
  static constexpr int kChunks = Chunks, kPiece = Piece;
  static constexpr bool kSkewed = Skewed;
  using Runs = ItsRuns;
  using Pitches = ItsPitches;
  Global global;

  DEVICE int corner() const { return Corner + (Skewed ? int((u32(u64(global.origin)) - Corner) % 16) : 0); }

  static DEVICE auto shared(int byte) {
    int swizzled = Swizzle ? byte ^ (byte >> Swizzle & 0x70) : byte;
    return reinterpret_cast<decltype(Global::origin)>(&dynamic_shared<u8>() + swizzled);
  }
};

// The result moves N elements at a time. Its runs start and end on multiples of `Grain` elements.
template <class Sides, class ResultRuns, int N, int Grain, int Threads> struct Box {
  static constexpr int kRank = Sides::kRank;
  using Run = Coordinates<u32, kRank, int>;
  int filled[kRank];  // less than the sides at the tensor's far edges

  template <class Body, class T, class Offset, class... Views>
  DEVICE void transpose(const Strided<T*, Offset, kRank>& result, const Views&... views) const {
    (stage(views), ...);
    finish_staging();

    constexpr int kPackets = ceil_div(Sides::product() / ResultRuns::Across::product(), N);
    int length = filled[ResultRuns::kAxis] * ResultRuns::kStep;
    auto head = [](const T* first) -> int { return Grain < N ? -u32(u64(first)) / u32(sizeof(T)) % N : 0; };
    for_each_slot<ResultRuns, kPackets>([&](Run run, int slot) {
      T* first = result.origin + run.offset(result.strides);
      int at = head(first) + slot * N;
      if (at + N <= length) store_packet(first + at, Body::template apply<N>(read<N>(views, run, at)...));
    });

    // What lies before a run's first whole packet, and after its last.
    if constexpr (Grain < N) {
      for_each_slot<ResultRuns, 2 * N / Grain>([&](Run run, int slot) {
        T* first = result.origin + run.offset(result.strides);
        int before = smaller(head(first), length), after = length - u32(length - before) % N;
        bool is_head = slot < N / Grain;
        int at = slot * Grain + (is_head ? 0 : after - N);
        if (at < (is_head ? before : length)) {
          store_packet(first + at, Body::template apply<Grain>(read<Grain>(views, run, at)...));
        }
      });
    }
  }

  // Deals out this many slots for each run that lies in the tensor.
  template <class OfRuns, u32 Slots, class Each> DEVICE void for_each_slot(Each each) const {
    constexpr typename OfRuns::Across kAcross;
    constexpr u32 kCount = kAcross.product() * Slots;
    UNROLL for (u32 ahead = 0; ahead < kCount; ahead += Threads) {
      u32 number = ahead + threadIdx.x % Threads;  // which tells the compiler its range
      if (number >= kCount) break;
      Run run(number / Slots, kAcross.of);
      bool is_inside = true;
      UNROLL for (int axis = 0; axis < kRank; ++axis) {
        if (kAcross.of[axis] == 1) run.at[axis] = 0;
        else is_inside &= run.at[axis] < filled[axis];
      }
      if (is_inside) each(run, number % Slots);
    }
  }

  template <class Source, class Offset> DEVICE void stage(const Strided<Source, Offset, kRank>&) const {}

  template <class View> DEVICE void stage(const View& view) const {
    constexpr typename View::Pitches kPitches;
    int bytes = filled[View::Runs::kAxis] * View::Runs::kStep * sizeof(*view.global.origin);
    for_each_slot<typename View::Runs, View::kChunks>([&](Run run, int chunk) {
      UNROLL for (int axis = 0; axis < kRank; ++axis) {
        if (kPitches.of[axis] < 0) run.at[axis] = filled[axis] - 1;
      }
      auto from = reinterpret_cast<const u8*>(view.global.origin + run.offset(view.global.strides));
      int to = view.corner() + run.offset(kPitches.of), into_run = 16 * chunk - (View::kSkewed ? to & 15 : 0);
      if (into_run >= bytes) return;
      if (View::kSkewed) stage_prefix(view.shared(to + into_run), from + into_run, smaller(bytes - into_run, 16));
      else stage_bytes<16>(view.shared(to + into_run), from + into_run);
    });
  }

  // How far element `at + j` of one of the result's runs lies from the run's first, in an operand. `at` is a
  // multiple of `Grain`, and keeping what is known of j apart lets a packet's elements share their quotients.
  template <class Offset> static DEVICE Offset along_run(const Offset (&strides)[kRank], u32 at, u32 j) {
    constexpr Sides kSides;
    Offset divided = 0, constant = 0, walked = 0;
    u32 inner = 1;
    UNROLL for (int axis = kRank - 1; axis >= ResultRuns::kAxis; --axis) {
      u32 common = smaller<u32>(inner & -inner, Grain), period = inner / common, ahead = j / common;
      divided += Offset((at / common + ahead % period) / period) * (strides[axis] - walked);
      constant += Offset(ahead / period) * (strides[axis] - walked);
      walked = strides[axis] * kSides.of[axis];
      inner *= kSides.of[axis];
    }
    return divided + constant;
  }

  template <int Count, class Source, class Offset>
  static DEVICE auto read(const Strided<Source, Offset, kRank>& view, Run run, u32 at) {
    Source first = view.origin + run.offset(view.strides);
    Packet<ElementOf<Source>, Count> values;
    UNROLL for (int j = 0; j < Count; ++j) values.set(j, *(first + along_run(view.strides, at, j)));
    return values;
  }

  template <int Count, class View> static DEVICE auto read(const View& view, Run run, u32 at) {
    constexpr typename View::Pitches kPitches;
    int first = view.corner() + run.offset(kPitches.of);
    Packet<ElementOf<decltype(view.global.origin)>, Count> values;
    UNROLL for (int j = 0; j < Count; j += View::kPiece) {
      values.put(j, load_shared<View::kPiece>(view.shared(first + along_run(kPitches.of, at, j))));
    }
    return values;
  }
};
