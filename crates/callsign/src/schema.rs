//! JSON Schemas: made from Rust types, compiled once, and checked against.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Json;
use crate::text::head;

const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_BYTES: usize = 300;

/// The schema of `T`, without the keywords that tell a model nothing.
pub(crate) fn generate<T: schemars::JsonSchema>() -> Json {
    let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value().into()
}

/// Reads JSON from outside that has not been through the parser of arguments.
pub(crate) fn tree(json: &Json) -> Result<Value, String> {
    match crate::arguments::check(json.as_str()) {
        Err(crate::ArgumentsError::Invalid(cause)) => Err(cause),
        _ => json.read().map_err(|error| error.to_string()),
    }
}

/// Reads OpenAPI's `nullable`, which servers made from such a document use and validate by.
fn admit_nulls(schema: &mut Value) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(admit_nulls),
        _ => return,
    };
    if keywords.get("nullable") == Some(&Value::Bool(true))
        && let Some(kind) =
            keywords.get_mut("type").filter(|kind| kind.is_string() && *kind != "null")
    {
        *kind = vec![kind.take(), "null".into()].into();
    }
    for (keyword, value) in keywords {
        match (&**keyword, value) {
            ("const" | "enum", _) => {}
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(admit_nulls);
            }
            (_, value) => admit_nulls(value),
        }
    }
}

/// A schema that is compiled when it is first needed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schema {
    json: Json,
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<jsonschema::Validator, String>>>,
}

impl Schema {
    pub(crate) fn new(json: Json) -> Self {
        Self { json, compiled: Arc::default() }
    }

    pub(crate) fn json(&self) -> &Json {
        &self.json
    }

    /// Whether the two are the same but for the order of keys.
    pub(crate) fn means(&self, other: &Self) -> bool {
        self.json == other.json || tree(&self.json).is_ok_and(|own| Ok(own) == tree(&other.json))
    }

    /// Compiles the schema. A `$ref` to another document is an error: none is ever fetched.
    pub(crate) fn compile(&self) -> Result<&jsonschema::Validator, &str> {
        let compiled = self.compiled.get_or_init(|| {
            let mut schema = tree(&self.json)?;
            admit_nulls(&mut schema);
            // Each library reads a format in its own way, so that check is left to the tool.
            let options = jsonschema::options().offline().should_validate_formats(false);
            options.build(&schema).map_err(|error| error.to_string())
        });
        compiled.as_ref().map_err(String::as_str)
    }

    /// Says which fields of `value` do not fit, if any.
    pub(crate) fn check(&self, value: &Json) -> Result<(), String> {
        let validator =
            self.compile().map_err(|cause| format!("the schema itself is not valid: {cause}"))?;
        let value: Value = value.read().map_err(|error| error.to_string())?;
        if validator.is_valid(&value) {
            return Ok(());
        }
        let problems = validator.iter_errors(&value).take(MAX_PROBLEMS).map(|error| {
            let problem = match error.instance_path().as_str() {
                "" => error.masked_with("the object").to_string(),
                path => error.masked_with(format!("`{path}`")).to_string(),
            };
            let path = error.instance_path().as_str();
            let problem =
                if problem.contains(path) { problem } else { format!("at `{path}`: {problem}") };
            head(&problem, MAX_PROBLEM_BYTES).to_owned()
        });
        Err(problems.collect::<Vec<_>>().join("; "))
    }
}
