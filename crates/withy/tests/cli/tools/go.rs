//! Go.

use super::{assert_closed, commit, setup_script, world_with};

const MODULE: &str = "module example.test/greeting\n";
const TEST: &str = r#"package app
import ("testing"; "example.test/greeting")
func TestText(t *testing.T) { if greeting.Text != "hello" { t.Fail() } }
"#;

#[test]
#[ignore = "needs go"]
fn slow_go_downloads_builds_and_tests() {
    let world = world_with(&["go"]);
    let (files, versions) = ("example.test/greeting@v1.0.0", "registry/example.test/greeting/@v");
    world.write(format!("{files}/go.mod"), MODULE);
    world.write(format!("{files}/a.go"), "package greeting\nconst Text = \"hello\"\n");
    world.write(format!("{versions}/v1.0.0.mod"), MODULE);
    world.write(format!("{versions}/v1.0.0.info"), r#"{"Version": "v1.0.0"}"#);
    let zip = format!(
        "import zipfile\nwith zipfile.ZipFile('{versions}/v1.0.0.zip', 'w') as zip:\n  \
         for name in 'go.mod', 'a.go': zip.write('{files}/' + name)"
    );
    world.sh_in("", &format!("python3 -c \"{zip}\""));
    world.write("app/go.mod", "module app\ngo 1.22\nrequire example.test/greeting v1.0.0\n");
    world.write("app/a.go", "package app\n");
    world.write("app/a_test.go", TEST);
    // Unoptimized, the standard library builds in much less time.
    world.sh("go telemetry off; go env -w GOPATH=$HOME/moved GOFLAGS='\"-gcflags=all=-N -l -dwarf=false\"'");
    let proxy = format!("GOSUMDB=off GOPROXY=file://{}", world.path("registry").display());
    setup_script(&world, &format!("{proxy} go mod tidy"));
    commit(&world, "");

    world.job("job", "", "export GOPROXY=off; go build; go test -vet=off").ok().says("PASS");
    assert!(world.path("user/moved/pkg/mod").join(files).is_dir());
    assert_closed(&world, ".config/go/env moved/{bin,src}/new");
}
