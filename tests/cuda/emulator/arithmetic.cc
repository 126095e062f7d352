#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>

#include "tests/cuda/emulator/ptx.h"

namespace emulator {
namespace {

using Wide = __int128;

template <typename T>
T FromBits(uint64_t bits, bool flushes) {
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  const bool is_flushed = flushes && std::fpclassify(value) == FP_SUBNORMAL;
  return is_flushed ? std::copysign(T{0}, value) : value;
}

template <typename T>
uint64_t ToBits(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

// A float32 NaN loses its sign and payload.
template <typename T>
uint64_t Result(const Instruction& in, T value) {
  if (in.Has(m_sat)) value = value > 0 ? std::min(value, T{1}) : 0;
  if (sizeof(T) == 4 && std::isnan(value)) return 0x7fffffff;
  return ToBits(FromBits<T>(ToBits(value), in.Has(m_ftz)));
}

class Rounding {
 public:
  explicit Rounding(const Instruction& in)
      : mode_(in.Has(m_rz) || in.Has(m_rzi)   ? FE_TOWARDZERO
              : in.Has(m_rm) || in.Has(m_rmi) ? FE_DOWNWARD
              : in.Has(m_rp) || in.Has(m_rpi) ? FE_UPWARD
                                              : FE_TONEAREST) {
    if (mode_ != FE_TONEAREST) std::fesetround(mode_);
  }
  ~Rounding() {
    if (mode_ != FE_TONEAREST) std::fesetround(FE_TONEAREST);
  }

 private:
  const int mode_;
};

template <typename T>
bool Compare(const Instruction& in, T a, T b) {
  const bool unordered = a != a || b != b;
  if (in.Has(m_nan) || in.Has(m_num)) return unordered == in.Has(m_nan);
  if (unordered) {
    return in.Has(m_equ) || in.Has(m_neu) || in.Has(m_ltu) || in.Has(m_leu) ||
           in.Has(m_gtu) || in.Has(m_geu);
  }
  if (in.Has(m_eq) || in.Has(m_equ)) return a == b;
  if (in.Has(m_ne) || in.Has(m_neu)) return a != b;
  if (in.Has(m_lt) || in.Has(m_ltu) || in.Has(m_lo)) return a < b;
  if (in.Has(m_le) || in.Has(m_leu)) return a <= b;
  if (in.Has(m_gt) || in.Has(m_gtu) || in.Has(m_hi)) return a > b;
  return a >= b;
}

// NaN gives way to a number, and -0 is less than +0.
template <typename T>
T Extremum(T a, T b, bool is_max) {
  if (a == b) return std::signbit(a) == is_max ? b : a;
  return a != a || (b == b && (a < b) == is_max) ? b : a;
}

template <typename T>
uint64_t Floating(const Instruction& in, uint64_t x, uint64_t y, uint64_t z) {
  const Rounding rounding(in);
  const bool flushes = in.Has(m_ftz);
  // Being volatile, they are computed while the rounding mode holds.
  const volatile T a = FromBits<T>(x, flushes), b = FromBits<T>(y, flushes),
                   c = FromBits<T>(z, flushes);
  volatile T result;
  switch (in.opcode) {
    case op_setp:
      return Compare<T>(in, a, b);
    case op_copysign:
      return ToBits(std::copysign(b, a));
    case op_abs:
      result = std::fabs(a);
      break;
    case op_neg:
      result = -a;
      break;
    case op_add:
      result = a + b;
      break;
    case op_sub:
      result = a - b;
      break;
    case op_mul:
      result = a * b;
      break;
    case op_div:
      result = a / b;
      break;
    case op_mad:
    case op_fma:
      result = std::fma(a, b, c);
      break;
    case op_rcp:
      result = 1 / a;
      break;
    case op_sqrt:
      result = std::sqrt(a);
      break;
    case op_rsqrt:
      result = 1 / std::sqrt(a);
      break;
    case op_ex2:
      result = std::exp2(a);
      break;
    case op_lg2:
      result = std::log2(a);
      break;
    case op_sin:
      result = std::sin(a);
      break;
    case op_cos:
      result = std::cos(a);
      break;
    case op_min:
    case op_max:
      result = Extremum<T>(a, b, in.opcode == op_max);
      break;
    default:
      throw Fault("not an instruction for floats");
  }
  return Result<T>(in, result);
}

Wide Widened(uint64_t bits, Type type) {
  bits = Extended(bits, type);
  return type.kind == 's' ? Wide{static_cast<int64_t>(bits)} : Wide{bits};
}

uint64_t Convert(const Instruction& in, uint64_t bits) {
  const Type to = in.type, from = in.source;
  if (to.kind != 'f' && from.kind != 'f') return Extended(bits, from);
  const Rounding rounding(in);
  volatile long double value;
  if (from.kind != 'f') {
    value = Widened(bits, from);
  } else {
    value = from.bits == 32 ? FromBits<float>(bits, in.Has(m_ftz))
                            : FromBits<double>(bits, false);
  }
  if (in.Has(m_rni) || in.Has(m_rzi) || in.Has(m_rmi) || in.Has(m_rpi)) {
    value = std::nearbyint(value);
  }
  if (to.kind == 'f') {
    const volatile float single = value;
    const volatile double twice = value;
    return to.bits == 32 ? Result<float>(in, single)
                         : Result<double>(in, twice);
  }
  if (value != value) {
    return from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
  }
  const long double limit = std::ldexp(1.0L, to.bits - (to.kind == 's'));
  const long double whole = value;
  return static_cast<Wide>(
      std::clamp(whole, to.kind == 's' ? -limit : 0, limit - 1));
}

uint64_t Permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int k = 0; k < 4; ++k, selectors >>= 4) {
    const uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * k;
  }
  return result;
}

uint64_t Integer(const Instruction& in, uint64_t x, uint64_t y, uint64_t z,
                 uint64_t w, bool& carry) {
  const int bits = in.type.bits;
  const Type plain{'u', bits};
  const Wide a = Widened(x, in.type), b = Widened(y, in.type);
  const uint32_t count = y;
  const auto with_carry = [&](Wide sum) {
    if (in.Has(m_cc)) carry = sum >> bits & 1;
    return sum;
  };
  const auto product = [&]() -> uint64_t {
    const auto whole = static_cast<unsigned __int128>(a) * b;
    return in.Has(m_wide)
               ? whole
               : Extended(in.Has(m_hi) ? whole >> bits : whole, plain);
  };
  const auto word = [&](uint64_t value) { return Widened(value, plain); };
  switch (in.opcode) {
    case op_setp:
      return Compare(in, a, b);
    case op_add:
      return with_carry(word(x) + word(y));
    case op_addc:
      return with_carry(word(x) + word(y) + carry);
    case op_sub:
      return with_carry(word(x) - word(y));
    case op_subc:
      return with_carry(word(x) - word(y) - carry);
    case op_mul:
      return product();
    case op_mad:
      return in.Has(m_wide) ? product() + z : with_carry(product() + word(z));
    case op_madc:
      return with_carry(product() + word(z) + carry);
    case op_div:
      return b == 0 ? -1 : a / b;
    case op_rem:
      return b == 0 ? -1 : a % b;
    case op_abs:
      return a < 0 ? -a : a;
    case op_neg:
      return -a;
    case op_min:
      return std::min(a, b);
    case op_max:
      return std::max(a, b);
    case op_and:
      return x & y;
    case op_or:
      return x | y;
    case op_xor:
      return x ^ y;
    case op_not:
      return ~x;
    case op_shl:
      return count < 64 ? x << count : 0;
    case op_shr:
      return a >> std::min<uint32_t>(count, bits);
    case op_popc:
      return __builtin_popcountll(a);
    case op_clz:
      return a == 0 ? bits : __builtin_clzll(a) - (64 - bits);
    case op_prmt:
      return Permute(b << 32 | a, z);
    case op_brev: {
      uint64_t reversed = 0;
      for (int k = 0; k < bits; ++k) reversed = reversed << 1 | (x >> k & 1);
      return reversed;
    }
    case op_shf: {
      const uint32_t n = in.Has(m_wrap) ? z & 31 : std::min<uint32_t>(z, 32);
      return in.Has(m_l) ? (b << 32 | a) << n >> 32 : (b << 32 | a) >> n;
    }
    case op_bfe: {
      const int length = std::min<int>(z & 0xff, 64);
      const uint64_t field = a >> std::min<int>(y & 0xff, bits);
      return length == 0 ? 0 : Extended(field, {in.type.kind, length});
    }
    case op_bfi: {
      const int start = std::min<int>(z & 0xff, 63);
      const uint64_t mask = ((Wide{1} << std::min<int>(w & 0xff, 64)) - 1)
                            << start;
      return (y & ~mask) | (x << start & mask);
    }
    default:
      throw Fault("not an instruction for integers");
  }
}

}  // namespace

uint64_t Compute(const Instruction& in, uint64_t a, uint64_t b, uint64_t c,
                 uint64_t d, bool& carry) {
  if (in.opcode == op_selp) return Extended(c & 1 ? a : b, in.type);
  if (in.opcode == op_cvt) return Extended(Convert(in, a), in.type);
  if (in.type.kind == 'f') {
    return in.type.bits == 32 ? Floating<float>(in, a, b, c)
                              : Floating<double>(in, a, b, c);
  }
  const Type result{in.type.kind, in.type.bits * (in.Has(m_wide) ? 2 : 1)};
  return Extended(Integer(in, a, b, c, d, carry), result);
}

}  // namespace emulator
