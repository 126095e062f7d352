"""The rule behind //:wheel."""

def _wheel(ctx):
    # A folder, because the file's name depends on the interpreter.
    folder = ctx.actions.declare_directory(ctx.label.name)
    files = ctx.attr.library[DefaultInfo].default_runfiles.files
    args = ctx.actions.args()
    args.add(folder.path)
    args.add("--project", ctx.file.project)
    args.add("--readme", ctx.file.readme)
    args.add_all("--variant", ctx.attr.variant)
    args.add_all("--licenses", ctx.files.license_files)
    args.add_all("--files", files, map_each = _name_and_path)
    ctx.actions.run(
        executable = ctx.executable._builder,
        arguments = [args],
        inputs = depset([ctx.file.project, ctx.file.readme] + ctx.files.license_files, transitive = [files]),
        outputs = [folder],
        mnemonic = "Wheel",
    )
    return DefaultInfo(files = depset([folder]))

def _name_and_path(file):
    return file.short_path + "=" + file.path

wheel = rule(
    doc = "A folder that holds one wheel, of all the files that `library` needs to run.",
    implementation = _wheel,
    attrs = {
        "library": attr.label(mandatory = True),
        "license_files": attr.label_list(allow_files = True),
        "project": attr.label(allow_single_file = [".toml"], mandatory = True),
        "readme": attr.label(allow_single_file = [".md"], mandatory = True),
        "variant": attr.string_list(doc = "The parts of the local version, as in 0.1.0+mkl."),
        "_builder": attr.label(default = "//tools:build_wheel", executable = True, cfg = "exec"),
    },
)
