struct Receipt;

/// Returns what no model could read.
#[callsign::tool]
async fn pay() -> Receipt {
    Receipt
}

fn main() {}
