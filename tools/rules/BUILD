load("//tools/rules:defs.bzl", "ipu_package")

exports_files(["launcher.sh"])

constraint_setting(name = "availability")

# No platform has this.
constraint_value(
    name = "never",
    constraint_setting = ":availability",
    visibility = ["//visibility:public"],
)

ipu_package()
