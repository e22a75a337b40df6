# Stands in front of cargo. It has `cargo test` name every test and run every target, and keeps a copy of its output.
cargo=$1
shift
testing=
for word; do
    case $word in
    test | t) testing=1 && break ;;
    [-+]*) ;;
    *) break ;;
    esac
done
[ -n "$testing" ] || exec "$cargo" "$@"
for word; do
    shift
    case $testing$word in
    ?-q | ?--quiet | ?--no-fail-fast) ;;
    1test | 1t) set -- "$@" test --no-fail-fast && testing=2 ;;
    *) set -- "$@" "$word" ;;
    esac
done
folder=${0%/*/*}
report=$folder/reports/cargo-$$
printf 'cargo test\n%s\n' "$(pwd -P)" >"$report"
{ CARGO_TERM_QUIET=false "$cargo" "$@" 2>&1; echo $? >"$folder/status-$$"; } | tee -a "$report"
read -r status <"$folder/status-$$"
exit "$status"
