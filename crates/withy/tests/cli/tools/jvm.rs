//! Maven and Gradle.

use std::thread;
use std::time::Duration;

use super::registry::serve;
use super::{assert_closed, commit, set, world_with};
use crate::world::{World, until};

/// Debian's packages of JUnit and of Maven's plugins.
const REPOSITORY: &str = "/usr/share/maven-repo";
const QUICK_START: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

/// A Java project with a test. `options` is the variable with those of its JVM.
fn project(program: &str, options: &str) -> World {
    let mut world = world_with(&[program]);
    set(&mut world, options, QUICK_START);
    world.write("app/src/main/java/App.java", "class App { static int one = 1; }");
    world.write(
        "app/src/test/java/AppTest.java",
        "public class AppTest {
             @org.junit.Test public void one() { org.junit.Assert.assertEquals(1, App.one); }
         }",
    );
    world
}

#[test]
#[ignore = "needs mvn"]
fn slow_maven_reads_the_users_repository_and_installs_into_its_own() {
    let mut world = project("mvn", "MAVEN_OPTS");
    let home = world.path("a home");
    set(&mut world, "WITHY_HOME", home.to_str().unwrap());
    world.write("a home/config.toml", world.read("home/config.toml"));
    let settings = format!(
        "<settings><localRepository>${{user.home}}/moved</localRepository><mirrors><mirror>
         <id>own</id><mirrorOf>*</mirrorOf><url>{}</url></mirror></mirrors></settings>",
        serve(REPOSITORY.into())
    );
    world.write("user/.m2/settings.xml", settings);
    let pom = |name, rest: &str| {
        format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>own</groupId>
             <artifactId>{name}</artifactId><version>1-SNAPSHOT</version>{rest}</project>"
        )
    };
    let parent = pom("parent", "<packaging>pom</packaging>");
    world.write("user/moved/own/parent/1-SNAPSHOT/parent-1-SNAPSHOT.pom", parent);
    let plugins = ["resources", "compiler", "surefire", "jar", "install"].map(|name| {
        let versions = format!("{REPOSITORY}/org/apache/maven/plugins/maven-{name}-plugin");
        let version = world.sh(&format!("ls {versions} | sort -V | tail -1"));
        format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>")
    });
    let rest = format!(
        "<parent><groupId>own</groupId><artifactId>parent</artifactId>
         <version>1-SNAPSHOT</version><relativePath/></parent>
         <properties><maven.compiler.release>11</maven.compiler.release></properties>
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
         <version>4.x</version></dependency></dependencies>
         <build><plugins>{}</plugins></build>",
        plugins.concat()
    );
    world.write("app/pom.xml", pom("app", &rest));
    commit(&world, "target");

    let script = "mvn --batch-mode --no-transfer-progress install";
    world.job("job", "", script).ok().says("Tests run: 1, Failures: 0");
    assert_eq!(world.sh("ls ~/moved/own"), "parent");
    let own = home.join("data").join(world.entry("job")["id"].as_str().unwrap()).join("tools");
    assert!(own.join("maven/own/app/1-SNAPSHOT/app-1-SNAPSHOT.jar").exists());
    assert_closed(&world, ".m2/{settings,toolchains}.xml .mavenrc");
    world.withy("rm job").ok();
    until("the job's repository is deleted", || !own.exists());
}

#[test]
#[ignore = "needs gradle"]
fn slow_gradle_builds_and_tests_with_a_daemon_for_each_job() {
    let world = project("gradle", "GRADLE_OPTS");
    world.write("user/.gradle/gradle.properties", format!("org.gradle.jvmargs={QUICK_START}"));
    world.write("app/settings.gradle", "rootProject.name = 'app'");
    let build = format!(
        "plugins {{ id 'java' }}
         repositories {{ maven {{ url = '{}'; allowInsecureProtocol = true }} }}
         dependencies {{ testImplementation 'junit:junit:4.x' }}
         println System.getProperty('kotlin.daemon.options')",
        serve(REPOSITORY.into())
    );
    world.write("app/build.gradle", build);
    commit(&world, ".gradle build");

    // The job's daemon idles until the others have looked for one.
    let script = "gradle build; test -f build/test-results/test/TEST-AppTest.xml; gradle --status
        touch $WORLD/built; until test -e $WORLD/built.seen; do sleep 0.1; done";
    let (first, users, second) = thread::scope(|scope| {
        let first = scope.spawn(|| world.job("first", "", script));
        while !(world.path("built").exists() || first.is_finished()) {
            thread::sleep(Duration::from_millis(50));
        }
        let users = world.run(world.command("gradle").arg("--status"));
        let second = world.job("second", "--no-fence", "gradle --status");
        world.write("built.seen", "");
        (first.join().unwrap(), users, second)
    });

    first.ok().says(" IDLE ").says("runFilesPath=").never_says("Read-only");
    users.ok().says("No Gradle daemons are running");
    second.ok().says("No Gradle daemons are running");
    assert_ne!(world.sh("find ~/.gradle/caches -name 'junit*.jar'"), "");
    assert_closed(&world, ".gradle/{gradle.properties,init.gradle,init.d/new,daemon/new}");
}
