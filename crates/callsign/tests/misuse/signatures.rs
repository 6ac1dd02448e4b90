use callsign::tool;

#[tool]
async fn undocumented() {}

/// Blocks.
#[tool]
fn not_async() {}

/// Borrows.
#[tool]
async fn borrows(path: &str) {}

/// Is generic.
#[tool]
async fn generic<T>(value: T) {}

/// Takes a pattern.
#[tool]
async fn pattern((x, y): (i64, i64)) {}

/// Has a misspelt option.
#[tool(readonly)]
async fn misspelt() {}

fn main() {}
