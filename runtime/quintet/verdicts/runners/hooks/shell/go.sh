# Stands in front of go. It has `go test` start each test binary through go_test.sh.
go=$1
shift
if [ "${1-}" = -C ]; then
    cd "$2" || exit
    shift 2
fi
[ "${1-}" = test ] || exec "$go" "$@"
shift
folder=${0%/*/*}
report=$folder/reports/go-$$
printf 'go build\n%s\n' "$(pwd -P)" >"$report"
{ { "$go" test -exec "/bin/sh '$folder/shell/go_test.sh'" "$@" 2>&1 >&3; echo $? >"$folder/status-$$"; } | tee -a "$report" >&2; } 3>&1
read -r status <"$folder/status-$$"
exit "$status"
