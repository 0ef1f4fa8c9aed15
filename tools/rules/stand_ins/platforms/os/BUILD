package(default_visibility = ["//visibility:public"])

constraint_setting(name = "os")

[
    constraint_value(
        name = name,
        constraint_setting = ":os",
    )
    for name in [
        "android",
        "freebsd",
        "ios",
        "linux",
        "openbsd",
        "osx",
        "tvos",
        "visionos",
        "watchos",
        "windows",
    ]
]

alias(
    name = "macos",
    actual = ":osx",
)
