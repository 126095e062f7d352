// The flags. Each declaration gives a field of xla::Flags, a name for the
// environment variables and an attribute of numfuse.flags:
//
//   XLA_FLAG(type, name, default, effect, help[, minimum, maximum])
//
// The type is an alternative of FlagValue. The effect is kChangesCode if code
// compiled under one value must not run under another, and else kKeepsCode.

XLA_FLAG(bool, xla_cpu_multi_thread_eigen, true, kKeepsCode,
         "False makes everything single-threaded.")

XLA_FLAG(bool, xla_cpu_enable_fast_math, false, kChangesCode,
         "Allows FMA and reassociation, so results may differ from NumPy's.")

XLA_FLAG(Isa, xla_cpu_max_isa, Isa::kAvx512, kChangesCode,
         "The newest instruction set that generated code and libraries may "
         "use, if the host has it: SSE4_2, AVX2 or AVX512.")

XLA_FLAG(int64_t, xla_backend_optimization_level, 3, kChangesCode,
         "LLVM's optimisation level.", 0, 3)

XLA_FLAG(StringList, xla_disable_hlo_passes, StringList(), kChangesCode,
         "HLO passes to skip, separated by commas.")

XLA_FLAG(std::string, xla_dump_to, "", kKeepsCode,
         "A folder that receives each stage of each compilation, or - for "
         "standard output.")

XLA_FLAG(std::string, xla_dump_hlo_pass_re, "", kKeepsCode,
         "Also dumps the HLO around passes that match this regular expression.")
