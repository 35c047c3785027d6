// Command sbom prints the CycloneDX bill of materials of a built agent.
//
//	sbom PROGRAM VERSION
//
// It is "cyclonedx-gomod bin" without the time, the serial number and the tool's own checksums,
// which would differ between two builds of one commit.
package main

import (
	"log"
	"os"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/CycloneDX/cyclonedx-gomod/pkg/generate/bin"
	"github.com/rs/zerolog"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: sbom PROGRAM VERSION")
	}
	if err := describe(os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("sbom: %v", err)
	}
}

func describe(program, version string) error {
	warnings := zerolog.New(os.Stderr).Level(zerolog.WarnLevel)
	generator, err := bin.NewGenerator(program, bin.WithVersionOverride(version), bin.WithIncludeStdlib(true), bin.WithLogger(warnings))
	if err != nil {
		return err
	}
	bom, err := generator.Generate()
	if err != nil {
		return err
	}
	// The generator takes a module's name for the address of its repository, and nodeboot's is only a name.
	bom.Metadata.Component.ExternalReferences = nil
	return cdx.NewBOMEncoder(os.Stdout, cdx.BOMFileFormatJSON).SetPretty(true).Encode(bom)
}
