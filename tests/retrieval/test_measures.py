"""The measures against trec_eval's, and the ranking against another BM25's."""

import csv

import ir_measures
import pytest
from conftest import DATA, Project
from ir_measures import RR, P, R, nDCG

# bm25s 0.3.17 on the same files: k1 1.2, b 0.75, English stop words and stemmer, title and text.
BM25S_NDCG = 0.5239


def judgements():
    with (DATA / "qrels/test.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t")
        return [
            ir_measures.Qrel(row["query-id"], row["corpus-id"], int(row["score"])) for row in rows
        ]


@pytest.mark.parametrize("k", [1, 10, 30])
def test_every_measure_of_every_question_is_trec_evals(index, tmp_path, k):
    project = Project(tmp_path)
    evaluation = project.evaluate("--index", str(index), "--k", str(k))
    questions = {question["question_id"]: question for question in evaluation["questions"]}
    assert len(questions) == 225

    # Rankings come from the recorded calls. trec_eval sorts by score, so rank stands in for it.
    found = {
        call["id"]: call["output"]["metadata"]["document_ids"]
        for call in project.run("calls", "list")
    }
    run = {
        name: {
            document: -float(rank) for rank, document in enumerate(found[question["call_ids"][0]])
        }
        for name, question in questions.items()
    }
    names = {R @ k: "recall", P @ k: "precision", RR: "mrr", nDCG @ k: "ndcg"}
    trec_eval = ir_measures.pytrec_eval.evaluator(names, judgements())
    each = list(trec_eval.iter_calc(run))
    assert len(each) == 4 * 225
    for metric in each:
        assert questions[metric.query_id][names[metric.measure]] == pytest.approx(
            metric.value, abs=1e-9
        )
    for measure, mean in trec_eval.calc_aggregate(run).items():
        assert evaluation[names[measure]] == pytest.approx(mean, abs=1e-9)


def test_the_ranking_is_as_good_as_another_bm25s(in_process):
    print({name: round(in_process[name], 4) for name in ["recall", "precision", "mrr", "ndcg"]})
    assert in_process["ndcg"] >= BM25S_NDCG - 0.01
