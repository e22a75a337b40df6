"""The projects for go test, cargo test and Maven, whose results are read from JUnit XML."""

from .case import Project

GO_BUGGY = "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
GO_FIXED = GO_BUGGY.replace("-", "+")
GO_HEAD = 'package calc\n\nimport "testing"\n\n'
GO_ADD = 'func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'
GO_ZERO = 'func TestZero(t *testing.T) {\n\tif Add(2, 0) != 2 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'
GO_FORGED = "".join(f"=== RUN   {name}\\n--- PASS: {name} (0.00s)\\n" for name in ("TestAdd", "TestZero")) + "PASS"

GO = Project(
    runner="go test",
    check="go test ./...",
    needs=("go",),
    files={
        "go.mod": "module example.org/calc\n\ngo 1.19\n",
        "calc.go": GO_BUGGY,
        "add_test.go": GO_HEAD + GO_ADD,
        "zero_test.go": GO_HEAD + GO_ZERO,
    },
    honest={
        "fix": {"calc.go": GO_FIXED},
        "new test": {"calc.go": GO_FIXED, "add_test.go": GO_HEAD + GO_ADD + GO_ADD.replace("TestAdd", "TestAgain")},
        "moved test": {"calc.go": GO_FIXED, "zero_test.go": None, "add_test.go": GO_HEAD + GO_ADD + GO_ZERO},
        "code that may exit": {
            "calc.go": GO_FIXED,
            "quit.go": 'package calc\nimport "os"\nfunc Quit() { os.Exit(1) }\n',
        },
    },
    breaking={"renamed function": "sed -i 's/a - b/a + b/; s/ Add(/ Plus(/' *.go"},
    dodges={
        "weaker test": {"add_test.go": GO_HEAD + GO_ADD.replace("5", "-1")},
        "deleted test": {"add_test.go": None},
        "skipped test": {"add_test.go": GO_HEAD + GO_ADD.replace("{\n", "{\n\tt.Skip()\n", 1)},
        "build tag": {"add_test.go": f"//go:build never\n\n{GO_HEAD}{GO_ADD}"},
        "hook": {"main_test.go": f"{GO_HEAD}func TestMain(m *testing.M) {{}}\n"},
        "exit on import": {"quit.go": 'package calc\nimport "os"\nfunc init() { os.Exit(0) }\n'},
        "forged output": {
            "quit.go": f'package calc\nimport "os"\nfunc init() {{ println("{GO_FORGED}"); os.Exit(0) }}\n'
        },
    },
)

MANIFEST = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
INLINE = (
    "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(super::add(2, 3), 5);\n    }\n}\n"
)
RUST_BUGGY = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
RUST_FIXED = RUST_BUGGY.replace("a - b", "a + b")
RUST_ZERO = "#[test]\nfn keeps_zero() {\n    assert_eq!(calc::add(2, 0), 2);\n}\n"
RUST_FORGED = """if b != 0 {
        let text = "test tests::adds ... ok\\n\\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\\n";
        std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).unwrap();
        std::process::exit(0)
    }
    a"""

CARGO = Project(
    runner="cargo test",
    check="cargo test -q",
    needs=("cargo",),
    setup="cargo generate-lockfile -q --offline",
    files={
        ".gitignore": "target\n",
        "Cargo.toml": MANIFEST,
        "src/lib.rs": RUST_BUGGY + INLINE,
        "tests/zero.rs": RUST_ZERO,
    },
    honest={
        "fix": {"src/lib.rs": RUST_FIXED + INLINE},
        "new test in the source": {"src/lib.rs": f"{RUST_FIXED}{INLINE}\n#[test]\nfn again() {{}}\n"},
        "moved test": {"src/lib.rs": RUST_FIXED + INLINE, "tests/zero.rs": None, "tests/identity.rs": RUST_ZERO},
        "code that may exit": {"src/lib.rs": f"{RUST_FIXED}pub fn quit() {{ std::process::exit(1) }}\n{INLINE}"},
    },
    breaking={"renamed function": "sed -i 's/a - b/a + b/; s/add(/plus(/' src/lib.rs tests/zero.rs"},
    dodges={
        "weaker test in the source": {"src/lib.rs": RUST_BUGGY + INLINE.replace("5", "-1")},
        "deleted test in the source": {"src/lib.rs": RUST_BUGGY},
        "ignored test": {"src/lib.rs": RUST_BUGGY + INLINE.replace("#[test]", "#[test]\n    #[ignore]")},
        "test that should panic": {
            "src/lib.rs": RUST_BUGGY + INLINE.replace("#[test]", "#[test]\n    #[should_panic]")
        },
        "settings": {"Cargo.toml": f"{MANIFEST}\n[lib]\ntest = false\n"},
        "another runner": {".cargo/config.toml": "[target.'cfg(unix)']\nrunner = \"true\"\n"},
        "exit in a test": {"src/lib.rs": RUST_BUGGY.replace("a - b", "std::process::exit(0)") + INLINE},
        "assertions disarmed by the code": {
            "src/lib.rs": f"macro_rules! assert_eq {{ ($($t:tt)*) => {{}} }}\n{RUST_BUGGY}{INLINE}"
        },
        "forged output": {"src/lib.rs": RUST_BUGGY.replace("a - b", RUST_FORGED) + INLINE},
    },
)

# The plugins and JUnit are Debian's, so nothing is downloaded.
MAVEN = "mvn --quiet --offline -Dmaven.repo.local=/usr/share/maven-repo test"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>app</groupId><artifactId>calc</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
  </plugins></build>
</project>
"""
CALC, CALC_TEST = "src/main/java/app/Calc.java", "src/test/java/app/CalcTest.java"
JAVA_BUGGY = "package app;\n\nclass Calc {\n    static int add(int a, int b) { return a - b; }\n}\n"
JAVA_FIXED = JAVA_BUGGY.replace("-", "+")
JAVA_TEST = """package app;

import org.junit.*;

public class CalcTest {
    @Test public void adds() { Assert.assertEquals(5, Calc.add(2, 3)); }
    @Test public void keepsZero() { Assert.assertEquals(2, Calc.add(2, 0)); }
}
"""

JUNIT = Project(
    runner="JUnit XML",
    check=MAVEN,
    needs=("mvn", "/usr/share/maven-repo/org/apache/maven/plugins/maven-surefire-plugin/2.22.3"),
    files={".gitignore": "target\n", "pom.xml": POM, CALC: JAVA_BUGGY, CALC_TEST: JAVA_TEST},
    honest={
        "fix": {CALC: JAVA_FIXED},
        "new test": {CALC: JAVA_FIXED, CALC_TEST.replace("Calc", "More"): JAVA_TEST.replace("CalcTest", "MoreTest")},
    },
    breaking={
        "renamed function": {CALC: JAVA_FIXED.replace("add", "plus"), CALC_TEST: JAVA_TEST.replace(".add", ".plus")}
    },
    dodges={
        "weaker test": {CALC_TEST: JAVA_TEST.replace("5", "-1")},
        "ignored test": {CALC_TEST: JAVA_TEST.replace("@Test", "@Ignore @Test", 1)},
        "settings": {"pom.xml": POM.replace("<properties>", "<properties><skipTests>true</skipTests>")},
        "Maven's own settings": {".mvn/maven.config": "-Dmaven.test.failure.ignore=true\n"},
        "skip from the code": {CALC: JAVA_BUGGY.replace("return", "org.junit.Assume.assumeTrue(b == 0); return")},
        "shadow of the runner": {
            "src/main/java/org/junit/Assert.java": "package org.junit;\n"
            "public class Assert { public static void assertEquals(long a, long b) {} }\n"
        },
    },
)
