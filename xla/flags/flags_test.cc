#include "xla/flags/flags.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

namespace xla {
namespace {

class FlagsTest : public testing::Test {
 protected:
  void SetUp() override {
    for (auto* variable : {"TF_XLA_FLAGS", "XLA_FLAGS", "NUMFUSE_FLAGS"}) {
      unsetenv(variable);
    }
    LoadFlagsFromEnv();
  }
};

TEST_F(FlagsTest, Defaults) {
  const Flags& flags = GetFlags();
  EXPECT_TRUE(flags.xla_cpu_multi_thread_eigen);
  EXPECT_FALSE(flags.xla_cpu_enable_fast_math);
  EXPECT_EQ(flags.xla_cpu_max_isa, Isa::kAvx512);
  EXPECT_EQ(flags.xla_backend_optimization_level, 3);
  EXPECT_EQ(flags.xla_disable_hlo_passes, StringList());
  EXPECT_EQ(flags.xla_dump_to, "");
}

TEST_F(FlagsTest, StrongerSourcesWin) {
  setenv("TF_XLA_FLAGS",
         "--xla_cpu_enable_fast_math --xla_cpu_max_isa=sse4_2 --theirs "
         "--xla_dump_to=tf --xla_disable_hlo_passes=a",
         1);
  setenv("XLA_FLAGS", "--xla_cpu_max_isa=avx2 --xla_dump_to=xla --theirs", 1);
  setenv("NUMFUSE_FLAGS", "--xla_dump_to=ours --xla_disable_hlo_passes=b", 1);
  FlagValues shared = LoadFlagsFromEnv();
  EXPECT_TRUE(GetFlags().xla_cpu_enable_fast_math);
  EXPECT_EQ(GetFlags().xla_cpu_max_isa, Isa::kAvx2);
  EXPECT_EQ(GetFlags().xla_dump_to, "ours");
  EXPECT_EQ(GetFlags().xla_disable_hlo_passes, (StringList{"a", "b"}));
  EXPECT_EQ(shared.at("xla_disable_hlo_passes"), FlagValue(StringList{"a"}));

  SetFlags({{"xla_dump_to", "code"}, {"xla_disable_hlo_passes", "c"}});
  EXPECT_EQ(GetFlags().xla_dump_to, "code");
  EXPECT_EQ(GetFlags().xla_disable_hlo_passes, StringList{"c"});
}

TEST_F(FlagsTest, AnErrorChangesNothing) {
  setenv("NUMFUSE_FLAGS", "--xla_cpu_enable_fast_math --theirs", 1);
  EXPECT_THROW(LoadFlagsFromEnv(), FlagError);
  EXPECT_THROW(SetFlags({{"xla_cpu_enable_fast_math", "true"},
                         {"xla_cpu_max_isa", "neon"}}),
               FlagError);
  EXPECT_EQ(GetFlags().by_name, DefaultValues(DeclaredFlags()));
}

TEST_F(FlagsTest, CodegenIdFollowsOnlyFlagsThatChangeCode) {
  const int64_t initial = CodegenFlagsId();
  SetFlags({{"xla_dump_to", "folder"}});
  EXPECT_EQ(CodegenFlagsId(), initial);
  SetFlags({{"xla_cpu_max_isa", "avx2"}});
  const int64_t avx2 = CodegenFlagsId();
  EXPECT_NE(avx2, initial);
  SetFlags({{"xla_cpu_max_isa", "sse4_2"}});
  EXPECT_NE(CodegenFlagsId(), initial);
  EXPECT_NE(CodegenFlagsId(), avx2);
  SetFlags({{"xla_cpu_max_isa", "avx512"}});
  EXPECT_EQ(CodegenFlagsId(), initial);
}

TEST_F(FlagsTest, EarlierFlagsStayValidAndAreReused) {
  const Flags& before = GetFlags();
  SetFlags({{"xla_dump_to", "folder"}});
  EXPECT_EQ(before.xla_dump_to, "");
  SetFlags({{"xla_dump_to", ""}});
  EXPECT_EQ(&GetFlags(), &before);
}

TEST_F(FlagsTest, ReadersNeverSeeHalfAChange) {
  std::thread writer([] {
    for (int i = 0; i <= 1000; ++i) {
      std::string text = std::to_string(i);
      SetFlags({{"xla_dump_to", text}, {"xla_dump_hlo_pass_re", text}});
    }
  });
  int torn_reads = 0;
  while (GetFlags().xla_dump_to != "1000") {
    const Flags& flags = GetFlags();
    torn_reads += flags.xla_dump_to != flags.xla_dump_hlo_pass_re;
  }
  writer.join();
  EXPECT_EQ(torn_reads, 0);
}

}  // namespace
}  // namespace xla
