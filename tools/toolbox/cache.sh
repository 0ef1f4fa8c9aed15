# Where the toolkit keeps the programs that it installs for this user.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ipu_tensorflow_addons
