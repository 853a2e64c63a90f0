//! Digests the source that decides what is compiled, so that no build serves what another would compile otherwise.

use std::{fs, io, path::Path};

fn add(path: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    if path.is_file() {
        hasher.update(blake3::hash(&fs::read(path)?).as_bytes());
        return Ok(());
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| add(path, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for folder in ["../ir/src", "src", "../sil/src"] {
        println!("cargo::rerun-if-changed={folder}");
        add(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={}", &hasher.finalize().to_hex()[..12]);
    Ok(())
}
