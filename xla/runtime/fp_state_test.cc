#include "xla/runtime/fp_state.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <utility>

namespace xla {
namespace {

TEST(FpStateTest, SeesFlagsRaisedThroughTheCLibrary) {
  for (const auto& [c_flag, flag] :
       {std::pair(FE_DIVBYZERO, kFpDivide), std::pair(FE_OVERFLOW, kFpOverflow),
        std::pair(FE_UNDERFLOW, kFpUnderflow),
        std::pair(FE_INVALID, kFpInvalid)}) {
    SetFpFlags(0);
    std::feraiseexcept(c_flag);
    EXPECT_EQ(xla_fp_save(), flag);
    xla_fp_restore(0, flag);
    EXPECT_EQ(std::fetestexcept(c_flag), 0);
    RaiseFpFlags(flag);
    EXPECT_EQ(std::fetestexcept(c_flag), c_flag);
  }
}

TEST(FpStateTest, RestoresOnlyTheMask) {
  SetFpFlags(0);
  std::feraiseexcept(FE_OVERFLOW | FE_UNDERFLOW);
  xla_fp_restore(kFpDivide | kFpInvalid, kFpDivide | kFpUnderflow);
  EXPECT_EQ(xla_fp_save(), kFpDivide | kFpOverflow);
}

TEST(FpStateTest, FlagsLeaveTheRoundingModeAlone) {
  std::fesetround(FE_UPWARD);
  SetFpFlags(kFpAll);
  SetFpFlags(0);
  volatile double one = 1, tiny = 1e-30, sum = one + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_GT(sum, 1);
}

}  // namespace
}  // namespace xla
