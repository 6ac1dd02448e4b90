use callsign::Image;

use crate::wire::Prompt;
use crate::wire::history::{self, Answer, Call, Piece, Said, Step};
use crate::wire::node::{Node, object};

/// What Gemini takes in place of a signature on a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn write<'a>(prompt: &'a Prompt<'a>) -> Node<'a> {
    let contents = history::alternating(prompt.steps.iter().map(|step| match step {
        Step::User(content) => ("user", content.iter().map(part).collect()),
        Step::Assistant(said) => ("model", model(said, prompt)),
        Step::Results(answers) => ("user", results(answers, prompt)),
    }));
    let contents =
        contents.into_iter().map(|(role, parts)| object! { "role": role, "parts": parts });
    let functions = Vec::from_iter(prompt.tools("parametersJsonSchema"));
    object! {
        "systemInstruction": prompt.instructions.as_deref().map(|text| object! { "parts": vec![object! { "text": text }] }),
        "contents": Vec::from_iter(contents),
        "tools": (!functions.is_empty()).then(|| vec![object! { "functionDeclarations": functions }]),
        "generationConfig": object! {
            "temperature": prompt.config.temperature,
            "maxOutputTokens": prompt.config.max_tokens,
            "responseMimeType": prompt.output_schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": prompt.output_schema.clone(),
        },
    }
}

/// Models before Gemini 3 check no signatures, and take no image inside a function's response.
fn is_early(prompt: &Prompt<'_>) -> bool {
    ["gemini-1.", "gemini-2."].iter().any(|family| prompt.config.model.contains(family))
}

fn image(image: &Image) -> Node<'_> {
    object! { "inlineData": object! { "mimeType": image.media_type(), "data": image.base64() } }
}

fn part<'a>(piece: &'a Piece<'a>) -> Node<'a> {
    match piece {
        Piece::Text(text) => object! { "text": &**text },
        Piece::Image(picture) => image(picture),
    }
}

/// Ids are optional: without them, responses are paired with calls by their order.
fn id<'a>(call: &'a Call<'a>) -> Option<&'a str> {
    call.original.provider_call_id().filter(|id| !id.is_empty()).map(|_| &*call.id)
}

fn model<'a>(said: &'a [Said<'a>], prompt: &'a Prompt<'a>) -> Vec<Node<'a>> {
    let mut parts: Vec<Node<'a>> = Vec::new();
    // Of parallel calls, only the first is signed.
    let mut needs_signature = !is_early(prompt);
    for part in said {
        match part {
            Said::Text(text) => parts.push(object! { "text": *text }),
            // A bare signature is that of the text before it. Anything else is a whole part.
            Said::Opaque(data) if data.as_str().starts_with('"') => {
                parts.last_mut().into_iter().for_each(|text| text.set("thoughtSignature", *data));
            }
            Said::Opaque(data) => parts.push((*data).into()),
            Said::Call(call) => {
                let arguments = call.original.replayed_arguments();
                let stand_in = std::mem::take(&mut needs_signature).then_some(NO_SIGNATURE);
                parts.push(object! {
                    "functionCall": object! { "id": id(call), "name": prompt.name_of(call), "args": arguments },
                    "thoughtSignature": call.signature.map_or(stand_in.into(), Node::from),
                });
            }
        }
    }
    parts
}

fn results<'a>(answers: &'a [Answer<'a>], prompt: &'a Prompt<'a>) -> Vec<Node<'a>> {
    let (mut parts, mut beside) = (Vec::new(), Vec::new());
    for answer in answers {
        let (mut response, mut inside) = (object! {}, Vec::new());
        response.set(if answer.is_error { "error" } else { "output" }, answer.text());
        if is_early(prompt) { &mut beside } else { &mut inside }.extend(answer.images().map(image));
        parts.push(object! {
            "functionResponse": object! {
                "id": id(&answer.call),
                "name": prompt.name_of(&answer.call),
                "response": response,
                "parts": Node::some(inside),
            },
        });
    }
    parts.extend(beside);
    parts
}
