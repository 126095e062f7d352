// The flags. Each declaration gives a field of xla::Flags, a name for the
// environment variables and an attribute of numfuse.flags:
//
//   XLA_FLAG(type, name, default, effect, help[, minimum, maximum])
//   XLA_FLAG(bool, name, default, effect, help, 0, 1, why_not_true)
//
// The type is an alternative of FlagValue. The effect is kChangesCode if code
// compiled under one value must not run under another, and else kKeepsCode.

XLA_FLAG(bool, xla_cpu_multi_thread_eigen, true, kKeepsCode,
         "False makes everything single-threaded.")

XLA_FLAG(bool, xla_cpu_use_mkl_dnn, kHasMkl, kChangesCode,
         "Multiplies float32 and float64 matrices with MKL. It is true in a "
         "build with --config=mkl, and cannot be in another.",
         0, 1, kHasMkl ? "" : "this build has no MKL; build with --config=mkl")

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

XLA_FLAG(bool, xla_dump_hlo_as_text, false, kKeepsCode,
         "Dumps HLO as text, which is also the format when none is chosen.")

XLA_FLAG(bool, xla_dump_hlo_as_dot, false, kKeepsCode,
         "Dumps HLO as a Graphviz graph.")

XLA_FLAG(std::string, xla_dump_hlo_pass_re, "", kKeepsCode,
         "Also dumps the HLO around passes that match this regular expression.")

XLA_FLAG(bool, xla_hlo_profile, false, kChangesCode,
         "Reports the time of each kernel, with its source lines, after each "
         "compiled call.")

XLA_FLAG(std::string, xla_gpu_cuda_data_dir, "", kChangesCode,
         "The CUDA toolkit that holds nvvm/libdevice. If empty, one is "
         "searched for.")

XLA_FLAG(int64_t, tf_xla_auto_jit, 0, kChangesCode,
         "-1 turns all compiling off, 0 and 1 cluster likely wins, and 2 "
         "compiles all that it can.",
         -1, 2)

XLA_FLAG(bool, tf_xla_cpu_global_jit, false, kKeepsCode,
         "With tf_xla_auto_jit above 0, compiles the hot undecorated functions "
         "of your own modules.")

XLA_FLAG(int64_t, tf_xla_min_cluster_size, 4, kChangesCode,
         "The fewest ops in a cluster that has no loop and is not a whole "
         "function.",
         0)

XLA_FLAG(int64_t, tf_xla_max_cluster_size, INT32_MAX, kChangesCode,
         "The most ops in a cluster.", 0)

XLA_FLAG(StringList, tf_xla_cluster_exclude_ops, StringList(), kChangesCode,
         "Ops to keep in NumPy, separated by commas.")

XLA_FLAG(int64_t, tf_xla_clustering_fuel, INT64_MAX, kChangesCode,
         "Limits how much is clustered, for bisecting a fault.", 0)

XLA_FLAG(bool, tf_xla_clustering_debug, false, kKeepsCode,
         "Dumps the clusters of each function.")

XLA_FLAG(bool, tf_xla_enable_lazy_compilation, true, kKeepsCode,
         "After a function's first compilation, a new signature compiles only "
         "on its second request. False compiles every miss.")

XLA_FLAG(bool, tf_xla_async_compilation, false, kKeepsCode,
         "Compiles in the background, and runs NumPy meanwhile.")

XLA_FLAG(bool, tf_xla_always_defer_compilation, false, kChangesCode,
         "Forms clusters, but never compiles them.")

XLA_FLAG(bool, tf_xla_check_cluster_input_numerics, false, kChangesCode,
         "Raises if an input of compiled code holds NaN or infinity.")

XLA_FLAG(bool, tf_xla_check_cluster_output_numerics, false, kChangesCode,
         "Raises if an output of compiled code holds NaN or infinity.")

XLA_FLAG(std::string, tf_xla_persistent_cache_directory,
         DefaultCacheDirectory(), kKeepsCode,
         "The folder that keeps machine code between processes. Empty turns "
         "that off.")

XLA_FLAG(bool, tf_xla_persistent_cache_read_only, false, kKeepsCode,
         "Loads from the disk cache, but never writes to it.")
