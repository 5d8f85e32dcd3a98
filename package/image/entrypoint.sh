#!/bin/bash
# Makes up for what an arbitrary uid or a read-only root lacks, then starts the controller or a runner under an init.
# It is installed under the name of each, so that a pod whose `command` is that name gets all of this too.
# It needs bash: Debian's sh drops variables such as TF_VAR_my-name from the environment.
set -u
root=$(realpath --canonicalize-missing --no-symlinks -- "${XP_TF_DIR:-/tofu}")

is_writable() { [[ -d $1 && -w $1 ]]; }

# Fails quietly, since an unwritable work root is the controller's error to report.
make_writable() { mkdir -p -- "$1" 2>/dev/null && is_writable "$1"; }

# What was mounted in the unwritable home, such as .gitconfig or .aws, stays in use.
link_dotfiles() {
  local path
  find "$2" -maxdepth 1 -xtype l -delete
  for path in "${1%/}"/.[!.]*; do
    if [[ -e $path && ! -e $2/${path##*/} ]]; then ln -s -- "$path" "$2/"; fi
  done
}

if ! is_writable "${TMPDIR:-/tmp}" && make_writable "$root/tmp"; then
  export TMPDIR=$root/tmp
fi

# /tofu/home is only what the runtime found in /etc/passwd. Pods made for the original provider expect /.
[[ ${HOME:-/tofu/home} != /tofu/home ]] || HOME=/
if ! is_writable "$HOME" && make_writable "$root/home"; then
  link_dotfiles "$HOME" "$root/home"
  HOME=$root/home
fi
export HOME

# ssh refuses a uid that has no passwd entry, and looks for ~/.ssh in the entry's home, not in HOME.
IFS=: read -r account_name _ _ _ _ account_home _ < <(getent passwd "$UID")
if [[ $account_home != "$HOME" ]] && is_writable "${TMPDIR:-/tmp}"; then
  passwd=${TMPDIR:-/tmp}/passwd-$UID
  { echo "${account_name:-tofu}:x:$UID:$(id -g)::$HOME:/bin/bash" && cat /etc/passwd; } >"$passwd"
  export NSS_WRAPPER_PASSWD=$passwd NSS_WRAPPER_GROUP=/etc/group LD_PRELOAD=libnss_wrapper.so${LD_PRELOAD:+:$LD_PRELOAD}
fi

# tini reaps orphans, with -s also where the pod shares its PID namespace. Never add -g: the controller alone must
# get SIGTERM, and decides when tofu is interrupted.
exec /usr/bin/tini -s -- /usr/local/bin/node "/usr/local/lib/${0##*/}.mjs" "$@"
