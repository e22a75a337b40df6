# Runs one package's test binary so that it names every test, and prints what it would have printed without that.
folder=${0%/*/*}
here=$(pwd -P)
[ ! -s "$folder/only" ] || grep -qxF "$here" "$folder/only" || exit 0
report=$folder/reports/go-test-$$
printf 'go test\n%s\n' "$here" >"$report"
quiet='^=== (RUN|PAUSE|CONT|NAME) |^ *--- (PASS|SKIP): '
case " $* " in
*" -test.v"*) quiet='^$.' ;;
*" -test.list"* | *" -test.bench"* | *" -test.fuzz="*) rm "$report" && exec "$@" ;;
*) binary=$1 && shift && set -- "$binary" -test.v=true "$@" ;;
esac
[ ! -e "$folder/keep_going" ] || case " $* " in *" -test.failfast"*) set -- "$@" -test.failfast=false ;; esac
"$@" >>"$report" 2>&1
status=$?
tail -n +3 "$report" | grep -avE "$quiet"
exit "$status"
