//! Takes the two files that `/docs` needs out of Swagger UI's archive, to be built into the program.

use std::{env, error::Error, fs::File, io, path::PathBuf};

use utoipa_swagger_ui_vendored::SWAGGER_UI_VENDORED;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let mut archive = zip::ZipArchive::new(io::Cursor::new(SWAGGER_UI_VENDORED))?;
    let root = archive.root_dir(zip::read::root_dir_common_filter)?;
    let root = root.ok_or("the archive has no single folder")?;
    for name in ["swagger-ui.css", "swagger-ui-bundle.js"] {
        let mut file = archive.by_path(root.join("dist").join(name))?;
        io::copy(&mut file, &mut File::create(out.join(name))?)?;
    }
    Ok(())
}
