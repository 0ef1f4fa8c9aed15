load("//tools/rules:defs.bzl", "ipu_package")

exports_files(["launcher.sh"])

ipu_package()
