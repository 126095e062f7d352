#include "xla/runtime/cpu_info.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

namespace xla {
namespace {

// The quota in a made-up hierarchy of files and their contents.
std::optional<int> Quota(const std::string& membership,
                         const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "/numfuse_cgroup";
  std::filesystem::create_directories(root);
  std::ofstream(root / "membership") << membership;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  const std::optional<int> quota = CgroupCpuQuota(root / "membership", root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuInfoTest, Version2TakesTheTightestAncestorAndRoundsUp) {
  EXPECT_EQ(Quota("0::/a/b\n", {{"a/b/cpu.max", "max 100000\n"},
                                {"a/cpu.max", "250000 100000\n"},
                                {"cpu.max", "800000 100000\n"}}),
            3);
}

TEST(CpuInfoTest, Version1InAContainerThatSeesOnlyItsOwnGroup) {
  EXPECT_EQ(Quota("3:cpuset:/x\n2:cpu,cpuacct:/docker/1\n",
                  {{"cpu/cpu.cfs_quota_us", "50000\n"},
                   {"cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuInfoTest, NoQuota) {
  EXPECT_EQ(Quota("", {}), std::nullopt);
  EXPECT_EQ(Quota("0::/\n", {{"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(Quota("1:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"},
                                {"cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

TEST(CpuInfoTest, ObeysAffinity) {
  std::thread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(UsableCpuCount(), 1);
  }).join();
}

TEST(CpuInfoTest, ThreadLimitIsTheFirstOfAList) {
  EXPECT_EQ(ParseThreadLimit("3"), 3);
  EXPECT_EQ(ParseThreadLimit(" 4 , 2"), 4);
  for (const char* text : {"", "0", "-2", "many", "2.5", "99999999999"}) {
    EXPECT_EQ(ParseThreadLimit(text), std::nullopt) << text;
  }
  EXPECT_EQ(ParseThreadLimit(nullptr), std::nullopt);
}

#if defined(__x86_64__)
TEST(CpuInfoTest, FlagCapsTheInstructionSet) {
  SetFlags({{"xla_cpu_max_isa", "SSE4_2"}});
  EXPECT_EQ(EffectiveIsa(), Isa::kSse42);
}
#endif

}  // namespace
}  // namespace xla
